#include "compiler/backends/cpu/strategies/cuts.h"

#include <algorithm>

#include "compiler/backends/cpu/strategies/tasks.h"
#include "compiler/backends/tensor_facts.h"

namespace tenon::backends {

using loop::AsInt;
using loop::Expr;

ProductShape OpenProductShape::Typical(const MicroKernel& kernel) const {
  // An open extent may be far longer than is typical, and a short one costs little in any loops.
  constexpr int64_t kFewestTiles = 8;
  constexpr int64_t kUnit = 32;
  const auto at_least = [](const Expr& extent, int64_t unit, int64_t least) {
    return AsInt(extent).value_or(std::max(loop::RoundUp(Estimate(extent), unit), least));
  };
  return {.batches = Estimate(batches),
          .rows = at_least(rows, kernel.tile.rows, kFewestTiles * kernel.tile.rows),
          .columns = at_least(columns, kernel.tile.columns, 4 * kUnit),
          .segments = segments,
          .run = at_least(run, kUnit, 8 * kUnit)};
}

Cut Cut::Of(const Expr& total, int64_t size) { return {total, size, CeilDiv(total, size), size}; }

Cut::Part Cut::At(const Expr& block) const {
  const Expr first = block * size;
  const bool is_even = AsInt(total) && AsInt(FloorMod(total, size)) == 0;
  return {first, is_even ? size : Min(total - first, size)};
}

Cut::Part Cut::Piece(const Expr& block, const Expr& piece, const Expr& pieces,
                     std::vector<loop::Definition>& names) const {
  Part whole = At(block);
  if (AsInt(pieces) == 1) return whole;
  const Expr skipped = NameUpTo(greatest_size - 1, FloorDiv(whole.count * piece, pieces), names);
  return {whole.first + skipped,
          NameUpTo(greatest_size, FloorDiv(whole.count * (piece + 1), pieces) - skipped, names)};
}

Cuts::Cuts(const OpenProductShape& shape, const Blocking& blocking, const MicroKernel& kernel)
    : tall_rows(blocking.tile.rows),
      short_rows(tall_rows - 1),
      tall_tiles(blocking.tall_tiles),
      tiles(Cut::Of(blocking.tiles.total, blocking.tiles.size)),
      panels(Cut::Of(CeilDiv(shape.columns, kernel.tile.columns), blocking.panels.size)),
      segments(Cut::Of(shape.segments, blocking.segments.size)),
      rounds(Cut::Of(FloorDiv(shape.run, blocking.unroll), blocking.run.size / blocking.unroll)) {
  rounds.count = Name("depth_blocks", Max(rounds.count, 1));
  panels.count = Name("panel_blocks", panels.count);
  if (AsInt(shape.rows)) return;

  // Two heights that differ by two make every count of rows, with at most one to spare.
  tall_rows = kernel.tile.rows;
  short_rows = std::max<int64_t>(tall_rows - 2, 1);
  const int64_t gap = tall_rows - short_rows;
  const Expr rows = Name("rows", shape.rows);
  const Expr would_be_all_tall = Lt(short_rows, FloorMod(rows, tall_rows));
  tiles.total = Name("tiles", CeilDiv(rows, tall_rows) + Cast(loop::kIndex, would_be_all_tall));
  tall_tiles = Name("tall_tiles",
                    Max(CeilDiv(rows - tiles.total * short_rows, std::max<int64_t>(gap, 1)), 0));

  tiles.greatest_size = std::max(blocking.most_tiles, blocking.tiles.size);
  const Expr count = Max(CeilDiv(tiles.total, tiles.greatest_size), 1);
  tiles.size = Name("task_tiles", Max(CeilDiv(tiles.total, count), 1));
  tiles.count = Name("tile_blocks", CeilDiv(tiles.total, tiles.size));
}

Expr Cuts::Name(const char* name, const Expr& value) {
  if (AsInt(value)) return value;
  return definitions.emplace_back(loop::ExtentVariable(name, Estimate(value)), value).variable;
}

}  // namespace tenon::backends
