#include "base/drawing/layout.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

namespace tenon::drawing {
namespace {

constexpr int kGap = 20;
// An edge that would go down more rows gets an echo. That also keeps the passages linear in number.
constexpr int kMaxEdgeRows = 16;
// How firmly a cell with no inputs holds its place, next to one with some. It gives way, so that
// the main path runs straight down past the weights that enter it.
constexpr double kLeafWeight = 1e-4;

// Each vertex goes just above its first user. One with no user goes just below its inputs.
std::vector<int> RowsOf(const std::vector<Vertex>& vertices) {
  std::vector<int> rows(vertices.size());
  for (size_t v = 0; v < vertices.size(); ++v) {
    for (const int input : vertices[v].inputs) rows[v] = std::max(rows[v], rows[input] + 1);
  }
  constexpr int kUnused = std::numeric_limits<int>::max();
  std::vector<int> first_use(vertices.size(), kUnused);
  for (size_t v = vertices.size(); v-- > 0;) {
    if (first_use[v] != kUnused) rows[v] = first_use[v] - 1;
    for (const int input : vertices[v].inputs) {
      first_use[input] = std::min(first_use[input], rows[v]);
    }
  }
  return rows;
}

std::vector<Cell> CellsOf(const std::vector<Vertex>& vertices) {
  const std::vector<int> rows = RowsOf(vertices);
  const int count = static_cast<int>(vertices.size());
  std::vector<Cell> cells;
  for (int v = 0; v < count; ++v) {
    cells.push_back({.vertex = v, .row = rows[v], .width = vertices[v].width});
  }
  const auto add = [&](Cell cell) {
    cells.push_back(std::move(cell));
    return static_cast<int>(cells.size()) - 1;
  };

  // The users of a vertex share its passages, and those in one row share an echo.
  std::vector<std::vector<int>> passages(count);
  std::map<std::pair<int, int>, int> echoes;
  const auto cell_in_row = [&](int v, int row) {
    if (row == rows[v]) return v;
    if (row - rows[v] >= kMaxEdgeRows) {
      const auto [echo, is_new] = echoes.try_emplace({v, row});
      if (is_new) echo->second = add({Cell::Kind::kEcho, v, row, vertices[v].width});
      return echo->second;
    }
    std::vector<int>& path = passages[v];
    for (int next = rows[v] + 1 + static_cast<int>(path.size()); next <= row; ++next) {
      const int above = path.empty() ? v : path.back();
      path.push_back(
          add({.kind = Cell::Kind::kPassage, .vertex = v, .row = next, .inputs = {above}}));
    }
    return path[row - rows[v] - 1];
  };
  for (int v = 0; v < count; ++v) {
    for (const int input : vertices[v].inputs) {
      const int above = cell_in_row(input, rows[v] - 1);
      cells[v].inputs.push_back(above);
    }
  }
  return cells;
}

// The position to which a cell's users pull it.
struct Pull {
  double sum = 0;
  int count = 0;
};

// Puts the cells of a row as near to their users as they can be without overlapping, by least
// squares: neighbours that would overlap merge into a run, which moves as one.
void PlaceRow(std::vector<int> row, const std::vector<Pull>& pulls, std::vector<Cell>& cells) {
  // A cell with no user goes to the right of the others.
  const auto unused = std::ranges::stable_partition(row, [&](int c) { return pulls[c].count > 0; });
  const auto wanted = [&](int c) { return pulls[c].sum / pulls[c].count; };
  std::ranges::stable_sort(row.begin(), unused.begin(), {}, wanted);

  struct Run {
    double shift() const { return weighted_shifts / weight; }

    size_t end;
    double weighted_shifts;
    double weight;
  };
  std::vector<Run> runs;
  int64_t packed = 0;
  for (size_t i = 0; i < row.size(); ++i) {
    Cell& cell = cells[row[i]];
    cell.x = packed + cell.width / 2;
    packed += cell.width + kGap;
    if (pulls[row[i]].count == 0 && !runs.empty()) {
      runs.back().end = i + 1;
      continue;
    }
    const double weight = cell.inputs.empty() ? kLeafWeight : 1;
    const double target = pulls[row[i]].count == 0 ? 0 : wanted(row[i]);
    Run run = {i + 1, weight * (target - static_cast<double>(cell.x)), weight};
    for (; !runs.empty() && runs.back().shift() > run.shift(); runs.pop_back()) {
      run.weighted_shifts += runs.back().weighted_shifts;
      run.weight += runs.back().weight;
    }
    runs.push_back(run);
  }
  size_t next = 0;
  for (const Run& run : runs) {
    for (; next < run.end; ++next) cells[row[next]].x += std::llround(run.shift());
  }
}

}  // namespace

Layout LayOut(const std::vector<Vertex>& vertices) {
  if (vertices.empty()) return {};
  Layout layout = {.cells = CellsOf(vertices)};
  std::vector<Cell>& cells = layout.cells;
  layout.row_count = std::ranges::max(cells, {}, &Cell::row).row + 1;
  std::vector<std::vector<int>> rows(layout.row_count);
  for (int c = 0; c < std::ssize(cells); ++c) rows[cells[c].row].push_back(c);

  std::vector<Pull> pulls(cells.size());
  for (size_t row = rows.size(); row-- > 0;) {
    PlaceRow(rows[row], pulls, cells);
    for (const int c : rows[row]) {
      const std::vector<int>& inputs = cells[c].inputs;
      for (size_t i = 0; i < inputs.size(); ++i) {
        // Too little to see, and enough to put operands in their order.
        const double nudge = 0.25 * static_cast<double>(i) / static_cast<double>(inputs.size());
        pulls[inputs[i]].sum += static_cast<double>(cells[c].x) + nudge;
        ++pulls[inputs[i]].count;
      }
    }
  }

  int64_t left = cells[0].x;
  for (const Cell& cell : cells) left = std::min(left, cell.x - cell.width / 2);
  for (Cell& cell : cells) {
    cell.x -= left;
    layout.width = std::max(layout.width, cell.x - cell.width / 2 + cell.width);
  }
  for (Cell& cell : cells) {
    std::ranges::stable_sort(cell.inputs, {}, [&](int input) { return cells[input].x; });
  }
  return layout;
}

}  // namespace tenon::drawing
