// The loop nest, from the outside in:
//
//   parallel task              a block of row tiles by a block of panels (see blocking.h)
//     for each block of the depth
//       for each row tile
//         for each panel
//           sums = 0, or the partial sums so far
//           for each step of the depth:   sums[row, vector] += left[row] * right[vector]
//           keep the partial sums, or apply the epilogue and store
//
// The innermost loops are unrolled, so that `sums` is registers.

#include "compiler/backends/cpu/strategies/contraction.h"

#include <algorithm>
#include <utility>

#include "absl/log/check.h"
#include "compiler/backends/cpu/strategies/cuts.h"
#include "compiler/backends/epilogue.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/walk.h"
#include "compiler/tensor/read_graph.h"

namespace tenon::backends {
namespace {

using loop::Buffer;
using loop::Expr;
using loop::Exprs;
using loop::LoopKind;
using loop::Stmt;

LoopKind UnrolledIfFixed(const Expr& count) {
  return loop::AsInt(count) ? LoopKind::kUnrolled : LoopKind::kSerial;
}

// A contraction as batches of matrix products. The columns are the last axis alone, which is what a
// panel holds. Any other axis of the right operand counts batches.
class MatrixView {
 public:
  MatrixView(const Contraction& contraction, const te::Tensor& output, const te::Region& region)
      : contraction_(contraction),
        output_(output),
        first_(region.start),
        batches_(OuterAxes(region, /*in_right=*/true)),
        rows_(OuterAxes(region, /*in_right=*/false)),
        epilogue_(contraction.result, output) {
    CHECK_LE(contraction.depth.variables.size(), 2);
  }

  OpenProductShape shape() const {
    const Exprs& depth = contraction_.depth.extents;
    return {.batches = batches_.count(),
            .rows = rows_.count(),
            .columns = contraction_.result->shape.back(),
            .segments = depth.size() == 2 ? loop::IntValue(depth[0]) : 1,
            .run = depth.back()};
  }

  // The index of one element of the result.
  Exprs Index(const Expr& batch, const Expr& row, const Expr& column) const {
    Exprs index = contraction_.result.axes();
    for (Expr& axis : index) axis = rows_.At(batches_.At(axis, batch), row);
    index.back() = column;
    for (size_t i = 0; i < index.size(); ++i) index[i] = first_[i] + index[i];
    return index;
  }

  // The loads that one term of that element's sum multiplies.
  struct Factors {
    Expr left;
    Expr right;
  };
  Factors FactorsAt(Exprs index, const Expr& segment, const Expr& step) const {
    const Exprs& depth = contraction_.depth.variables;
    Exprs variables = contraction_.result.axes();
    variables.insert(variables.end(), depth.begin(), depth.end());
    if (depth.size() == 2) index.push_back(segment);
    index.push_back(step);
    return {Substitute(contraction_.left.load, variables, index),
            Substitute(contraction_.right.load, variables, index)};
  }

  const Epilogue& epilogue() const { return epilogue_; }

  // The output, and the tensors of its shape that the epilogue reads, such as a residual.
  te::Tensors EpilogueTensors() const {
    te::Tensors tensors = {output_};
    for (const te::Tensor& read : te::Reads(epilogue_.value())) {
      if (read != contraction_.result &&
          std::ranges::equal(read->shape, output_->shape, loop::Equal)) {
        tensors.push_back(read);
      }
    }
    return tensors;
  }

  // Whether the epilogue has a function or a branch in it, and so needs registers of its own.
  bool HasHeavyEpilogue() const {
    return Any(epilogue_.value(),
               [](const Expr& expr) { return expr->kind == loop::ExprKind::kCall; });
  }

 private:
  AxisGroup OuterAxes(const te::Region& region, bool in_right) const {
    const Expr& columns = contraction_.axes.back().variable;
    return contraction_.Group(region.extents, [&](const Contraction::Axis& axis) {
      return !axis.variable.Is(columns) && axis.in_right == in_right;
    });
  }

  Contraction contraction_;
  te::Tensor output_;
  Exprs first_;
  AxisGroup batches_;
  AxisGroup rows_;
  Epilogue epilogue_;
};

class ContractionBuilder {
 public:
  ContractionBuilder(MatrixView view, const MicroKernel& kernel, const CpuModel& cpu, Knobs& knobs)
      : view_(std::move(view)),
        types_(kernel.types),
        shape_(view_.shape()),
        typical_(shape_.Typical(kernel)),
        blocking_(ChooseBlocking(typical_, kernel, cpu, knobs)),
        cuts_(shape_, blocking_, kernel),
        lanes_(cpu.Lanes(types_.sums)),
        depth_blocks_(cuts_.segments.count * cuts_.rounds.count),
        partials_(loop::MakeBuffer("partials", types_.sums,
                                   {cuts_.tiles.greatest_size, blocking_.panels.size,
                                    cuts_.tall_rows, blocking_.tile.columns})) {}

  Stmt Build() const {
    Exprs grid = {shape_.batches, cuts_.panels.count, cuts_.tiles.count};
    if (blocking_.rows_outermost) std::swap(grid[1], grid[2]);
    return cuts_.Around(
        loop::For("task", Product(grid), LoopKind::kParallel, [&](const Expr& task) {
          Exprs place = Unflatten(task, grid);
          if (blocking_.rows_outermost) std::swap(place[1], place[2]);
          return Task(place[0], cuts_.tiles.At(place[2]), cuts_.panels.At(place[1]));
        }));
  }

 private:
  using Part = Cut::Part;

  // One register tile, for one block of the depth.
  struct Tile {
    Expr batch;
    Expr depth_block;
    Expr slot_row;  // Its place among the task's row tiles and panels.
    Expr slot_column;
    Expr first_row;
    Expr first_column;
    int64_t rows;
    int64_t columns;
    bool repeats_last_row;  // In place of those that it has beyond an open number of rows.
  };

  // The statement for one element of a tile.
  using ElementStmt = absl::FunctionRef<Stmt(const Expr& row, const Expr& column)>;

  Exprs Index(const Tile& tile, const Expr& row, const Expr& column) const {
    const Expr own = tile.first_row + row;
    return view_.Index(tile.batch, tile.repeats_last_row ? Min(own, shape_.rows - 1) : own,
                       tile.first_column + column);
  }

  bool has_depth_blocks() const { return loop::AsInt(depth_blocks_) != 1; }

  Stmt Task(const Expr& batch, const Part& tiles, const Part& panels) const {
    const Stmt body = loop::For("depth", depth_blocks_, LoopKind::kSerial, [&](const Expr& depth) {
      return Block(batch, tiles, panels, depth);
    });
    return has_depth_blocks() ? Allocate(partials_, body) : body;
  }

  Stmt Block(const Expr& batch, const Part& tiles, const Part& panels, const Expr& depth) const {
    const int64_t width = blocking_.tile.columns;
    // The last panel of an open number of columns is as wide as the others.
    const int64_t columns = loop::AsInt(shape_.columns).value_or(width);
    return loop::For("tile", tiles.count, LoopKind::kSerial, [&](const Expr& slot_row) {
      const Expr tile = tiles.first + slot_row;
      const auto panel_loop = [&](const Expr& first_row, int64_t rows) {
        const bool repeats = !loop::AsInt(shape_.rows) && rows == cuts_.short_rows;
        return loop::For("panel", panels.count, LoopKind::kSerial, [&](const Expr& slot_column) {
          const Expr panel = panels.first + slot_column;
          const auto of_width = [&](const Expr& first_column, int64_t own) {
            return Multiply(
                {batch, depth, slot_row, slot_column, first_row, first_column, rows, own, repeats});
          };
          const int64_t full = columns / width;
          if (columns % width == 0) return of_width(panel * width, width);
          return If(Lt(panel, full), of_width(panel * width, width),
                    of_width(full * width, columns % width));
        });
      };
      Stmt tall = panel_loop(tile * cuts_.tall_rows, cuts_.tall_rows);
      if (Equal(cuts_.tall_tiles, cuts_.tiles.total)) return tall;
      const Expr taller = cuts_.tall_tiles * (cuts_.tall_rows - cuts_.short_rows);
      return If(Lt(tile, cuts_.tall_tiles), tall,
                panel_loop(tile * cuts_.short_rows + taller, cuts_.short_rows));
    });
  }

  // `body` for each element of `rows` by `columns`, a vector at a time.
  Stmt ForEachElement(int64_t rows, int64_t columns, ElementStmt body,
                      LoopKind row_kind = LoopKind::kUnrolled) const {
    return loop::For("row", rows, row_kind, [&](const Expr& row) {
      const auto vector_at = [&](const Expr& first, int64_t lanes) {
        return loop::For("lane", lanes, LoopKind::kVectorized,
                         [&](const Expr& lane) { return body(row, first + lane); });
      };
      const Stmt whole = loop::For("vector", columns / lanes_, LoopKind::kUnrolled,
                                   [&](const Expr& v) { return vector_at(v * lanes_, lanes_); });
      return loop::Seq({whole, vector_at(columns / lanes_ * lanes_, columns % lanes_)});
    });
  }

  Stmt Multiply(const Tile& tile) const {
    // Panels are padded, so only the epilogue needs to stop within a vector.
    const int64_t width = loop::RoundUp(tile.columns, lanes_);
    const Buffer sums = loop::MakeBuffer("sums", types_.sums, {tile.rows, width});
    const auto each_sum = [&](ElementStmt body) { return ForEachElement(tile.rows, width, body); };

    const Expr is_last = Eq(tile.depth_block, depth_blocks_ - 1);
    Stmt start = each_sum([&](const Expr& row, const Expr& column) {
      return Store(sums, {row, column}, loop::Constant(types_.sums, 0));
    });
    Stmt end = Epilogue(tile, sums);
    if (has_depth_blocks()) {
      const Stmt resume = each_sum([&](const Expr& row, const Expr& column) {
        return Store(sums, {row, column},
                     Load(partials_, {tile.slot_row, tile.slot_column, row, column}));
      });
      const Stmt suspend = each_sum([&](const Expr& row, const Expr& column) {
        return Store(partials_, {tile.slot_row, tile.slot_column, row, column},
                     Load(sums, {row, column}));
      });
      start = If(Eq(tile.depth_block, 0), start, resume);
      end = If(is_last, end, suspend);
    }
    return Allocate(
        sums, loop::Seq({If(is_last, PrefetchEpilogue(tile)), start, Accumulate(tile, sums), end}));
  }

  Stmt Accumulate(const Tile& tile, const Buffer& sums) const {
    const int64_t unroll = blocking_.unroll;
    const Exprs block = Unflatten(tile.depth_block, {cuts_.segments.count, cuts_.rounds.count});
    const Part segments = cuts_.segments.At(block[0]);
    const Part rounds = cuts_.rounds.At(block[1]);
    return loop::For("segment", segments.count, LoopKind::kSerial, [&](const Expr& segment) {
      const auto factors = [&](const Expr& row, const Expr& column, const Expr& step) {
        return view_.FactorsAt(Index(tile, row, column), segments.first + segment, step);
      };
      const auto steps = [&](const Expr& first, const Expr& count) {
        return loop::For("step", count, UnrolledIfFixed(count), [&](const Expr& step) {
          const auto add = [&](const Expr& row, const Expr& column) {
            const auto [left, right] = factors(row, column, first + step);
            return Store(
                sums, {row, column},
                Load(sums, {row, column}) + Cast(types_.sums, left) * Cast(types_.sums, right));
          };
          return ForEachElement(tile.rows, loop::IntValue(sums->shape[1]), add);
        });
      };
      const Stmt whole =
          loop::For("round", rounds.count, LoopKind::kSerial, [&](const Expr& round) {
            const Expr first = (rounds.first + round) * unroll;
            const auto left = [&](const Expr& row) { return factors(row, 0, first).left; };
            return loop::Seq({PrefetchNextBlock(tile, factors(0, 0, first).right),
                              PrefetchNextRows(tile, left), steps(first, unroll)});
          });
      return loop::Seq(
          {whole, If(Eq(block[1], cuts_.rounds.count - 1),
                     steps(cuts_.rounds.total * unroll, FloorMod(shape_.run, unroll)))});
    });
  }

  // The row tiles share the fetching of the next block of weights: in each round, each takes its
  // part of the lines that a round covers. So the block arrives evenly, during the first few tiles.
  Stmt PrefetchNextBlock(const Tile& tile, const Expr& weight) const {
    const Expr blocks = shape_.batches * depth_blocks_ * cuts_.panels.count;
    if (loop::AsInt(blocks) == 1 || !loop::AsInt(shape_.run)) return nullptr;
    const int64_t width = blocking_.tile.columns;
    const int64_t block_depth =
        blocking_.segments.size * (blocking_.run.count() == 1 ? typical_.run : blocking_.run.size);
    const int64_t last_start =
        (blocking_.segments.count() - 1) * blocking_.segments.size * typical_.run +
        (blocking_.run.count() - 1) * blocking_.run.size;
    const Expr distance = Select(Eq(tile.depth_block, depth_blocks_ - 1),
                                 (blocking_.panels.size * typical_.depth() - last_start) * width,
                                 block_depth * width);
    const int64_t line = kCacheLineBytes / types_.right.bytes();
    const int64_t round = blocking_.unroll * width;
    const Expr share = CeilDiv(round, cuts_.tiles.size * line);
    const Expr first = FlatIndex(weight->operands, weight->buffer->shape) + distance +
                       FloorMod(tile.slot_row * (share * line), round);
    return loop::For("ahead", share, UnrolledIfFixed(share), [&](const Expr& ahead) {
      return Prefetch(weight->buffer, {first + ahead * line});
    });
  }

  // While a row tile passes over its panels, they take turns to fetch the rows of the next tile.
  Stmt PrefetchNextRows(const Tile& tile, absl::FunctionRef<Expr(const Expr& row)> left) const {
    // Rows that many tasks read are mostly in the cache, and fetching them early only crowds it.
    if (blocking_.panels.count() > 2) return nullptr;
    const int64_t height = cuts_.tall_rows;
    const int64_t share = std::min<int64_t>(loop::CeilDivide(height, blocking_.panels.size), 2);
    return loop::For("ahead", share, LoopKind::kUnrolled, [&](const Expr& ahead) {
      const Expr load = left(tile.rows + FloorMod(tile.slot_column * share + ahead, height));
      return Prefetch(load->buffer, load->operands);
    });
  }

  // Fetches what the epilogue will read and write, so that it arrives while the sum runs.
  Stmt PrefetchEpilogue(const Tile& tile) const {
    const int64_t line = kCacheLineBytes / types_.sums.bytes();
    return loop::For("row", tile.rows, LoopKind::kUnrolled, [&](const Expr& row) {
      loop::Stmts prefetches;
      for (int64_t column = 0; column < tile.columns; column += line) {
        const Exprs index = Index(tile, row, column);
        for (const te::Tensor& tensor : view_.EpilogueTensors()) {
          prefetches.push_back(Prefetch(tensor.buffer(), index));
        }
      }
      return loop::Seq(prefetches);
    });
  }

  Stmt Epilogue(const Tile& tile, const Buffer& sums) const {
    const auto finish_from = [&](const Buffer& source, LoopKind row_kind, const Expr& limit) {
      const auto finish = [&](const Expr& row, const Expr& column) {
        return If(limit ? Lt(column, limit) : loop::Bool(true),
                  view_.epilogue().Finish(Index(tile, row, column), Load(source, {row, column})));
      };
      return ForEachElement(tile.rows, tile.columns, finish, row_kind);
    };
    // Only constant indices keep `sums` in registers, so a loop over the rows reads a copy.
    const auto from_copy = [&](const Expr& limit) {
      const Buffer copy = loop::MakeBuffer("finished", types_.sums, sums->shape);
      const Stmt spill = ForEachElement(
          tile.rows, loop::IntValue(sums->shape[1]), [&](const Expr& row, const Expr& column) {
            return Store(copy, {row, column}, Load(sums, {row, column}));
          });
      const Stmt finish = finish_from(copy, LoopKind::kSerial, limit);
      return Allocate(copy, loop::Seq({spill, limit ? SpecializeVectors(finish) : finish}));
    };
    Stmt whole =
        view_.HasHeavyEpilogue() ? from_copy({}) : finish_from(sums, LoopKind::kUnrolled, {});
    if (loop::AsInt(shape_.columns)) return whole;
    const Expr left = shape_.columns - tile.first_column;
    return If(Le(tile.columns, left), whole, from_copy(left));
  }

  MatrixView view_;
  ContractionTypes types_;
  OpenProductShape shape_;
  ProductShape typical_;
  Blocking blocking_;
  Cuts cuts_;
  int64_t lanes_;
  Expr depth_blocks_;
  Buffer partials_;
};

}  // namespace

Stmt BuildContraction(const Contraction& contraction, const te::Tensor& output,
                      const te::Region& region, const CpuModel& cpu, Knobs& knobs) {
  const MicroKernel* const kernel = FindMicroKernel(cpu.micro_kernels, contraction.types);
  // These loops do one plain multiply and add at each step.
  CHECK(kernel != nullptr && kernel->depth == 1 && kernel->instruction.empty());
  return ContractionBuilder(MatrixView(contraction, output, region), *kernel, cpu, knobs).Build();
}

}  // namespace tenon::backends
