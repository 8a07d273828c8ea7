// The loop nest, from the outside in:
//
//   parallel task              a run of row tiles by one panel, which stays in the first cache
//     for each row tile
//       for each block of the depth
//         exact[row, vector] = the block's sum, of integers; the codes are unpacked in registers
//         sums[row, vector] += exact * the row's scale * the columns' scales
//       apply the epilogue and store
//
// A single row is a tile of its own, which reads the weights as fast as memory gives them.

#include "compiler/backends/cpu/strategies/coarse_product.h"

#include <algorithm>
#include <utility>

#include "compiler/backends/cpu/primitives.h"
#include "compiler/backends/cpu/strategies/blocking.h"
#include "compiler/backends/epilogue.h"
#include "compiler/loop/passes.h"
#include "compiler/ops/coarse.h"
#include "compiler/ops/loop_writer.h"

namespace tenon::backends {
namespace {

using loop::Buffer;
using loop::Expr;
using loop::Exprs;
using ops::At;

constexpr int64_t kVectors = 2;
constexpr int64_t kTilesPerTask = 48;
constexpr int64_t kMostUnrolledLines = 4;

Expr Word(int64_t value) { return loop::IntConstant(kInt32, value); }

class CoarseBuilder {
 public:
  CoarseBuilder(const Kernel::Step& product, const te::Tensor& output, const CpuModel& cpu)
      : layout_(ops::CoarseLayout::Of(product.call->attributes())),
        dot_(DotProduct::Named(cpu.InGroups(kInt32).instruction)),
        left_(product.arguments[0].buffer()),
        panels_(product.arguments[1].buffer()),
        epilogue_(product.result, output),
        row_axes_(output->shape.begin(), output->shape.end() - 1),
        rows_(Product(row_axes_)),
        columns_(IntValue(output->shape.back())),
        blocks_(IntValue(panels_->shape[1])),
        width_(IntValue(panels_->shape[3])),
        lanes_(width_ / kVectors),
        tallest_(CoarseTile(cpu).rows) {}

  loop::Stmt Build() && {
    if (const std::optional<int64_t> rows = AsInt(rows_)) {
      Tasks(loop::CeilDivide(*rows, loop::CeilDivide(*rows, tallest_)), rows_);
    } else {
      code_.If(Eq(rows_, 1), [&] { Tasks(1, 1); }, [&] { Tasks(tallest_, rows_); });
    }
    return std::move(code_).Finish();
  }

 private:
  struct Tile {
    int64_t height;
    Exprs rows;  // The last is repeated, where there are too few.
    Expr first_row;
    Expr panel;
  };

  void Tasks(int64_t height, const Expr& rows) {
    const Expr tiles = CeilDiv(rows, height);
    const Expr& panels = panels_->shape[0];
    code_.Parallel("task", CeilDiv(tiles, kTilesPerTask) * panels, [&](const Expr& task) {
      const Expr first = code_.Let("first", FloorDiv(task, panels) * kTilesPerTask);
      const Expr panel = code_.Let("panel", FloorMod(task, panels));
      code_.For("tile", Min(tiles - first, kTilesPerTask), [&](const Expr& slot) {
        Tile tile{height, {}, code_.Let("first_row", (first + slot) * height), panel};
        for (int64_t row = 0; row < height; ++row)
          tile.rows.push_back(code_.Let("row", Min(tile.first_row + row, rows - 1)));
        const Buffer sums = code_.Array("sums", kFloat32, height * width_);
        ForEachSum(tile, [&](int64_t row, const Expr& column) {
          code_.Store(sums, row * width_ + column, loop::Constant(kFloat32, 0));
        });
        code_.For("block", blocks_, [&](const Expr& block) { AddBlock(tile, block, sums); });
        Finish(tile, sums, Min(rows - tile.first_row, height));
      });
    });
  }

  void ForEachSum(const Tile& tile, absl::FunctionRef<void(int64_t, const Expr&)> body) {
    for (int64_t row = 0; row < tile.height; ++row) {
      for (int64_t vector = 0; vector < kVectors; ++vector)
        code_.Lanes(lanes_, [&](const Expr& lane) { body(row, vector * lanes_ + lane); });
    }
  }

  void AddBlock(const Tile& tile, const Expr& block, const Buffer& sums) {
    const int64_t words = layout_.words();
    const Expr start =
        code_.Let("start", (tile.panel * blocks_ + block) * layout_.lines() * width_);
    const auto left = [&](int64_t row, const Expr& word) {
      return At(left_, (tile.rows[row] * blocks_ + block) * (words + 2) + word);
    };
    const auto right = [&](const Expr& line, const Expr& column) {
      return At(panels_, start + line * width_ + column);
    };
    const auto prefetch = [&](const Expr& line) {
      for (int64_t byte = 0; byte < width_ * 4; byte += kCacheLineBytes)
        code_.Add(Prefetch(panels_, {start + line * width_ + (kStreamAheadBytes + byte) / 4}));
    };

    const Buffer exact = code_.Array("exact", kInt32, tile.height * width_);
    ForEachSum(tile, [&](int64_t row, const Expr& column) {
      code_.Store(exact, row * width_ + column,
                  layout_.has_offsets() ? Word(0) : left(row, words + 1));
    });
    const auto add_line = [&](const Expr& line) {
      prefetch(line);
      const Buffer codes = code_.Array("codes", kInt32, width_);
      const auto mask = static_cast<int32_t>(0x01010101U * ((1U << layout_.bits) - 1));
      for (int64_t field = 0; field < layout_.fields(); ++field) {
        ForEachSum({.height = 1}, [&](int64_t, const Expr& column) {
          const Expr shifted =
              Binary(loop::BinaryOp::kShiftRight, right(line, column), Word(field * layout_.bits));
          code_.Store(codes, column, And(shifted, Word(mask)));
        });
        for (int64_t row = 0; row < tile.height; ++row) {
          for (int64_t column = 0; column < width_; column += lanes_) {
            const Expr place = loop::Ramp(row * width_ + column, 1, lanes_);
            code_.Store(
                exact, place,
                CodeProduct(dot_, At(exact, place), left(row, line * layout_.fields() + field),
                            At(codes, loop::Ramp(column, 1, lanes_))));
          }
        }
      }
    };
    const int64_t lines = layout_.lines_of_codes();
    lines <= kMostUnrolledLines ? code_.Unrolled("line", lines, add_line)
                                : code_.For("line", lines, add_line);

    for (int64_t line = lines; line < layout_.lines(); ++line) prefetch(line);
    const auto real = [](const Expr& word) { return Reinterpret(kFloat32, word); };
    ForEachSum(tile, [&](int64_t row, const Expr& column) {
      const Expr place = row * width_ + column;
      Expr sum = Fma(Cast(kFloat32, At(exact, place)),
                     real(left(row, words)) * real(right(lines, column)), At(sums, place));
      if (layout_.has_offsets())
        sum = Fma(real(left(row, words + 1)), real(right(lines + 1, column)), sum);
      code_.Store(sums, place, sum);
    });
  }

  // Only constant indices keep `sums` in registers, so the loop over the rows reads a copy.
  void Finish(const Tile& tile, const Buffer& sums, const Expr& rows) {
    const Buffer copy = code_.Array("finished", kFloat32, tile.height * width_);
    ForEachSum(tile, [&](int64_t row, const Expr& column) {
      code_.Store(copy, row * width_ + column, At(sums, row * width_ + column));
    });
    code_.For("row", rows, [&](const Expr& row) {
      Exprs index = Unflatten(tile.first_row + row, row_axes_);
      for (Expr& coordinate : index) coordinate = code_.Let("coordinate", coordinate);
      const auto finish = [&](int64_t count) {
        for (int64_t first = 0; first < count; first += lanes_) {
          code_.Lanes(std::min(count - first, lanes_), [&](const Expr& lane) {
            Exprs element = index;
            element.push_back(tile.panel * width_ + first + lane);
            code_.Add(epilogue_.Finish(element, At(copy, row * width_ + first + lane)));
          });
        }
      };
      if (columns_ % width_ == 0) return finish(width_);
      code_.If(
          Lt(tile.panel, columns_ / width_), [&] { finish(width_); },
          [&] { finish(columns_ % width_); });
    });
  }

  const ops::CoarseLayout layout_;
  const DotProduct& dot_;
  const Buffer left_;
  const Buffer panels_;
  const Epilogue epilogue_;
  const Exprs row_axes_;
  const Expr rows_;
  const int64_t columns_;
  const int64_t blocks_;
  const int64_t width_;
  const int64_t lanes_;
  const int64_t tallest_;
  ops::LoopWriter code_;
};

}  // namespace

RegisterTile CoarseTile(const CpuModel& cpu) {
  // Each sum takes two registers, so the tile has half the vectors of one for bytes.
  const RegisterTile bytes = cpu.InGroups(kInt32).tile;
  const int64_t columns = kVectors * cpu.Lanes(kInt32);
  return {.rows = std::max<int64_t>(bytes.rows * bytes.columns / (2 * columns), 2),
          .columns = columns};
}

loop::Stmt BuildCoarseProduct(const Kernel::Step& product, const te::Tensor& output,
                              const CpuModel& cpu) {
  return CoarseBuilder(product, output, cpu).Build();
}

}  // namespace tenon::backends
