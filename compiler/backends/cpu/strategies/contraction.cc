// The loop nest, from the outside in:
//
//   parallel task              a block of row tiles by a block of panels (see blocking.h), or a
//                              piece of that if the threads turn out to be many
//     for each block of the depth
//       of weights in few bits: decode the block, unless only one row tile reads it
//       for each row tile
//         of bytes that the instruction takes in another type: copy its rows (see staged_rows.h)
//         for each panel
//           sums = 0, or the partial sums so far
//           for each step of the depth:   sums[row, vector] += left[row] * right[vector]
//           keep the partial sums, or apply the epilogue and store
//
// The innermost loops are unrolled, so that `sums` is registers.

#include "compiler/backends/cpu/strategies/contraction.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/log/check.h"
#include "compiler/backends/cpu/strategies/cuts.h"
#include "compiler/backends/cpu/strategies/matrix_view.h"
#include "compiler/backends/cpu/strategies/staged_rows.h"
#include "compiler/backends/cpu/strategies/tasks.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/walk.h"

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

// A micro-kernel as the caches see it, with a whole step of each operand as one element.
MicroKernel InSteps(MicroKernel kernel) {
  if (kernel.depth == 1) return kernel;
  kernel.types.left = kInt32;
  kernel.types.right.bits *= kernel.depth;
  return kernel;
}

class ContractionBuilder {
 public:
  ContractionBuilder(MatrixView view, const MicroKernel& kernel, const CpuModel& cpu, Knobs& knobs,
                     const ContractionSetting& setting)
      : view_(std::move(view)),
        setting_(setting),
        kernel_(kernel),
        types_(kernel.types),
        step_depth_(kernel.depth),
        shape_(view_.shape(step_depth_)),
        typical_(shape_.Typical(kernel)),
        blocking_(ChooseBlocking(typical_, InSteps(kernel), cpu, knobs)),
        cuts_(shape_, blocking_, kernel),
        lanes_(cpu.Lanes(types_.sums)),
        depth_blocks_(cuts_.segments.count * cuts_.rounds.count),
        partials_(loop::MakeBuffer("partials", types_.sums,
                                   {cuts_.tiles.greatest_size, blocking_.panels.size,
                                    cuts_.tall_rows, blocking_.tile.columns})) {
    const int64_t steps = blocking_.run.size + blocking_.unroll;  // The most in a block.
    if (step_depth_ > 1 && view_.contraction().left.load->dtype != StagedRows::DTypeFor(kernel))
      staged_.emplace(kernel, Exprs{cuts_.tall_rows, blocking_.segments.size, steps}, lanes_);
    if (view_.contraction().right.load->dtype != types_.right && cuts_.tiles.greatest_size > 1) {
      decoded_ = loop::MakeBuffer(
          "decoded", types_.sums,
          {blocking_.panels.size, blocking_.segments.size, steps, blocking_.tile.columns});
    }
  }

  Stmt Build() const {
    // With fewer, a piece would take about as long as handing it to a thread.
    constexpr int64_t kLeastPieceProducts = 1 << 16;
    const int64_t most =
        std::min(cuts_.tiles.greatest_size * blocking_.panels.size,
                 cuts_.tiles.greatest_size * blocking_.tile.rows * blocking_.panels.size *
                     blocking_.tile.columns * typical_.depth() / kLeastPieceProducts);
    if (most <= 1 || setting_.is_in_task) return cuts_.Around(Tasks(1, 1));
    return cuts_.Around(WithThreads([&](const Expr& threads) {
      const Expr tasks = shape_.batches * cuts_.panels.count * cuts_.tiles.count;
      // The larger operand is cut first, so that threads share the smaller.
      const bool by_rows = blocking_.rows_outermost;
      const Cut& first = by_rows ? cuts_.tiles : cuts_.panels;
      const Cut& second = by_rows ? cuts_.panels : cuts_.tiles;
      return loop::Let("pieces", PiecesOfTask(tasks, threads, most), [&](const Expr& pieces) {
        const Expr one = first.greatest_size == 1 ? 1 : Min(pieces, first.size);
        const Expr other =
            second.greatest_size == 1 ? 1 : Max(Min(FloorDiv(pieces, one), second.size), 1);
        return by_rows ? Tasks(one, other) : Tasks(other, one);
      });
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
    Part panels;  // Of the task.
    Expr first_row;
    Expr first_column;
    int64_t rows;
    int64_t columns;
    bool repeats_last_row;  // In place of those that it has beyond an open number of rows.
  };

  // One step of the depth.
  struct Step {
    Expr segment;
    Expr position;      // Of its first element in the segment.
    Expr slot_segment;  // Its place in the block.
    Expr slot;
  };

  using StepStmt = absl::FunctionRef<Stmt(const Step&)>;

  // The statement for one element of a tile.
  using ElementStmt = absl::FunctionRef<Stmt(const Expr& row, const Expr& column)>;

  Exprs Index(const Tile& tile, const Expr& row, const Expr& column) const {
    const Expr own = tile.first_row + row;
    return view_.Index(tile.batch, tile.repeats_last_row ? Min(own, shape_.rows - 1) : own,
                       tile.first_column + column);
  }

  // Each block of row tiles, and each of panels, is in so many pieces.
  Stmt Tasks(const Expr& row_pieces, const Expr& panel_pieces) const {
    Exprs grid = {shape_.batches, cuts_.panels.count, cuts_.tiles.count, panel_pieces, row_pieces};
    if (blocking_.rows_outermost) std::swap(grid[1], grid[2]);
    return loop::For("task", Product(grid), LoopKind::kParallel, [&](const Expr& task) {
      Exprs place = Unflatten(task, grid);
      if (blocking_.rows_outermost) std::swap(place[1], place[2]);
      std::vector<loop::Definition> names;
      const auto within = [&](const Expr& index, const Expr& count) {
        return loop::AsInt(row_pieces * panel_pieces) ? index : NameUpTo(count - 1, index, names);
      };
      const Expr batch = within(place[0], shape_.batches);
      const Part tiles =
          cuts_.tiles.Piece(within(place[2], cuts_.tiles.count), place[4], row_pieces, names);
      const Part panels =
          cuts_.panels.Piece(within(place[1], cuts_.panels.count), place[3], panel_pieces, names);
      return Define(names, Task(batch, tiles, panels));
    });
  }

  bool has_depth_blocks() const { return loop::AsInt(depth_blocks_) != 1; }

  Stmt Task(const Expr& batch, const Part& tiles, const Part& panels) const {
    Stmt body = loop::For("depth", depth_blocks_, LoopKind::kSerial, [&](const Expr& depth) {
      const Stmt products = Block(batch, tiles, panels, depth);
      return decoded_ ? loop::Seq({Decode(batch, panels, depth), products}) : products;
    });
    if (has_depth_blocks()) body = Allocate(partials_, body);
    if (decoded_) body = Allocate(decoded_, body);
    return staged_ ? staged_->Around(body) : body;
  }

  // Fills `decoded_` for one block of the depth.
  Stmt Decode(const Expr& batch, const Part& panels, const Expr& depth_block) const {
    const int64_t width = blocking_.tile.columns;
    return loop::For("panel", panels.count, LoopKind::kSerial, [&](const Expr& slot) {
      return ForEachStep(depth_block, [&](const Step& step) {
        return ForEachElement(1, width, [&](const Expr&, const Expr& column) {
          const Exprs index = view_.Index(batch, 0, (panels.first + slot) * width + column);
          return Store(decoded_, {slot, step.slot_segment, step.slot, column},
                       view_.FactorsAt(index, step.segment, step.position).weight);
        });
      });
    });
  }

  Stmt Block(const Expr& batch, const Part& tiles, const Part& panels, const Expr& depth) const {
    const int64_t width = blocking_.tile.columns;
    // The last panel of an open number of columns is as wide as the others.
    const int64_t columns = loop::AsInt(shape_.columns).value_or(width);
    return loop::For("tile", tiles.count, LoopKind::kSerial, [&](const Expr& slot_row) {
      const Expr tile = tiles.first + slot_row;
      const auto panel_loop = [&](const Expr& first_row, int64_t rows) {
        const bool repeats = !loop::AsInt(shape_.rows) && rows == cuts_.short_rows;
        const auto tile_at = [&](const Expr& slot_column, const Expr& first_column, int64_t own) {
          return Tile{batch,     depth,        slot_row, slot_column, panels,
                      first_row, first_column, rows,     own,         repeats};
        };
        const Stmt products =
            loop::For("panel", panels.count, LoopKind::kSerial, [&](const Expr& slot_column) {
              const Expr panel = panels.first + slot_column;
              const int64_t full = columns / width;
              Stmt whole = Multiply(tile_at(slot_column, panel * width, width));
              if (columns % width == 0) return whole;
              return If(Lt(panel, full), whole,
                        Multiply(tile_at(slot_column, full * width, columns % width)));
            });
        const Stmt whole = staged_ ? loop::Seq({Stage(tile_at(0, 0, width)), products}) : products;
        return setting_.live_rows ? If(Lt(first_row, setting_.live_rows), whole) : whole;
      };
      Stmt tall = panel_loop(tile * cuts_.tall_rows, cuts_.tall_rows);
      if (Equal(cuts_.tall_tiles, cuts_.tiles.total)) return tall;
      const Expr taller = cuts_.tall_tiles * (cuts_.tall_rows - cuts_.short_rows);
      return If(Lt(tile, cuts_.tall_tiles), tall,
                panel_loop(tile * cuts_.short_rows + taller, cuts_.short_rows));
    });
  }

  // Fills `staged_` for a row tile.
  Stmt Stage(const Tile& tile) const {
    const Exprs block = Unflatten(tile.depth_block, {cuts_.segments.count, cuts_.rounds.count});
    const Part segments = cuts_.segments.At(block[0]);
    const int64_t size = blocking_.run.size * step_depth_;
    const int64_t last = loop::IntValue(cuts_.rounds.count) - 1;
    return loop::For("row", tile.rows, LoopKind::kSerial, [&](const Expr& row) {
      return loop::For("segment", segments.count, LoopKind::kSerial, [&](const Expr& segment) {
        const auto fill = [&](int64_t count) {
          return staged_->Fill(row, segment, count, [&](const Expr& position) {
            const Expr left = view_
                                  .FactorsAt(Index(tile, row, 0), segments.first + segment,
                                             block[1] * size + position)
                                  .left;
            return Cast(kInt32, left) + loop::IntConstant(kInt32, view_.contraction().left.offset);
          });
        };
        return If(Lt(block[1], last), fill(size), fill(loop::IntValue(view_.run()) - last * size));
      });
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

  // `body` for the first element of each vector of `sums`.
  Stmt ForEachVector(const Buffer& sums, ElementStmt body) const {
    return loop::For("row", sums->shape[0], LoopKind::kUnrolled, [&](const Expr& row) {
      return loop::For("vector", FloorDiv(sums->shape[1], lanes_), LoopKind::kUnrolled,
                       [&](const Expr& v) { return body(row, v * lanes_); });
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
    return Allocate(sums, loop::Seq({start, Accumulate(tile, sums), end}));
  }

  // `body` for each step of a block of the depth, and `before_round` for the first of each round.
  Stmt ForEachStep(
      const Expr& depth_block, StepStmt body,
      StepStmt before_round = [](const Step&) { return Stmt(); },
      absl::FunctionRef<Expr(const Expr& segment)> counts =
          [](const Expr&) { return loop::Bool(true); }) const {
    const int64_t unroll = blocking_.unroll;
    const Exprs block = Unflatten(depth_block, {cuts_.segments.count, cuts_.rounds.count});
    const Part segments = cuts_.segments.At(block[0]);
    const Part rounds = cuts_.rounds.At(block[1]);
    return loop::For("segment", segments.count, LoopKind::kSerial, [&](const Expr& segment) {
      const auto at = [&](const Expr& step) {
        return Step{segments.first + segment, step * step_depth_, segment,
                    step - rounds.first * unroll};
      };
      const auto steps = [&](const Expr& first, const Expr& count) {
        return loop::For("step", count, UnrolledIfFixed(count),
                         [&](const Expr& step) { return body(at(first + step)); });
      };
      const Stmt whole =
          loop::For("round", rounds.count, LoopKind::kSerial, [&](const Expr& round) {
            const Expr first = (rounds.first + round) * unroll;
            return loop::Seq({before_round(at(first)), steps(first, unroll)});
          });
      const Stmt rest = If(Eq(block[1], cuts_.rounds.count - 1),
                           steps(cuts_.rounds.total * unroll, FloorMod(shape_.run, unroll)));
      return If(counts(segments.first + segment), loop::Seq({whole, rest}));
    });
  }

  // One step of an instruction that takes groups of products.
  Stmt AddGroups(const Tile& tile, const Buffer& sums, const Step& step) const {
    const auto factors = [&](const Expr& row, const Expr& column, const Expr& within) {
      return view_.FactorsAt(Index(tile, row, column), step.segment, step.position + within);
    };
    const auto add = [&](const StagedRows& left, const Expr& segment, const Expr& slot) {
      return ForEachVector(sums, [&](const Expr& row, const Expr& column) {
        return left.Step(sums, row, column, segment, slot, factors(row, column, 0).right);
      });
    };
    if (staged_) return add(*staged_, step.slot_segment, step.slot);
    const auto in_place = [&](int64_t count) {
      const StagedRows registers(kernel_, {tile.rows, 1, 1}, lanes_);
      const Stmt fill = loop::Unrolled("row", tile.rows, [&](const Expr& row) {
        return registers.Fill(row, 0, count,
                              [&](const Expr& i) { return factors(row, 0, i).left; });
      });
      return registers.Around(loop::Seq({fill, add(registers, 0, 0)}));
    };
    const int64_t rest = loop::IntValue(view_.run()) % step_depth_;
    if (rest == 0) return in_place(step_depth_);
    return If(Lt(step.position + rest, view_.run()), in_place(step_depth_), in_place(rest));
  }

  Stmt Accumulate(const Tile& tile, const Buffer& sums) const {
    const auto factors = [&](const Expr& row, const Expr& column, const Step& step) {
      return view_.FactorsAt(Index(tile, row, column), step.segment, step.position);
    };
    const auto multiply_and_add = [&](const Step& step) {
      if (step_depth_ > 1) return AddGroups(tile, sums, step);
      const auto add = [&](const Expr& row, const Expr& column) {
        auto [left, right, weight] = factors(row, column, step);
        if (decoded_)
          weight = Load(decoded_, {tile.slot_column, step.slot_segment, step.slot, column});
        return Store(sums, {row, column},
                     Load(sums, {row, column}) + Cast(types_.sums, left) * weight);
      };
      return ForEachElement(tile.rows, loop::IntValue(sums->shape[1]), add);
    };
    const auto prefetch = [&](const Step& first) {
      const auto left = [&](const Expr& row) { return factors(row, 0, first).left; };
      return loop::Seq({PrefetchNextBlock(tile, factors(0, 0, first).right),
                        PrefetchNextRows(tile, left), PrefetchNextEpilogue(tile, first)});
    };
    return ForEachStep(tile.depth_block, multiply_and_add, prefetch, [&](const Expr& segment) {
      Expr any = loop::Bool(false);
      for (int64_t row = 0; row < tile.rows; ++row)
        any = Or(any, view_.IsInside(Index(tile, row, 0), segment));
      return any;
    });
  }

  // The row tiles share the fetching of the next block of weights: in each round, each takes its
  // part of the lines that a round covers. So the block arrives evenly, during the first few tiles.
  Stmt PrefetchNextBlock(const Tile& tile, const Expr& weight) const {
    const Expr blocks = shape_.batches * depth_blocks_ * cuts_.panels.count;
    if (loop::AsInt(blocks) == 1 || !loop::AsInt(shape_.run)) return nullptr;
    // The elements of a panel for one step. A row of codes serves several steps.
    const Exprs& panels = weight->buffer->shape;
    const int64_t width = loop::CeilDivide(
        loop::IntValue(panels.back()) * loop::AsInt(panels.end()[-2]).value_or(typical_.depth()),
        typical_.depth());
    const int64_t block_depth =
        blocking_.segments.size * (blocking_.run.count() == 1 ? typical_.run : blocking_.run.size);
    const int64_t last_start =
        (blocking_.segments.count() - 1) * blocking_.segments.size * typical_.run +
        (blocking_.run.count() - 1) * blocking_.run.size;
    const bool streams = typical_.rows == 1 && !has_depth_blocks();
    const Expr distance = streams
                              ? kStreamAheadBytes / weight->dtype.bytes()
                              : Select(Eq(tile.depth_block, depth_blocks_ - 1),
                                       (tile.panels.count * typical_.depth() - last_start) * width,
                                       block_depth * width);
    const int64_t line = kCacheLineBytes / weight->dtype.bytes();
    const int64_t round = blocking_.unroll * width;
    constexpr int64_t kMostSharers = 8;  // A piece of a task may have no more.
    const int64_t share =
        loop::CeilDivide(round, std::min(blocking_.tiles.size, kMostSharers) * line);
    const Expr first = FlatIndex(weight->operands, weight->buffer->shape) + distance +
                       FloorMod(tile.slot_row * (share * line), round);
    return loop::Unrolled("ahead", share, [&](const Expr& ahead) {
      return Prefetch(weight->buffer, {first + ahead * line});
    });
  }

  // While a row tile passes over its panels, they take turns to fetch the rows of the next tile.
  Stmt PrefetchNextRows(const Tile& tile, absl::FunctionRef<Expr(const Expr& row)> left) const {
    // Rows that many tasks read are mostly in the cache, and fetching them early only crowds it.
    if (blocking_.panels.count() > 2 || staged_) return nullptr;
    const int64_t height = cuts_.tall_rows;
    const int64_t share = std::min<int64_t>(loop::CeilDivide(height, blocking_.panels.size), 2);
    return loop::For("ahead", share, LoopKind::kUnrolled, [&](const Expr& ahead) {
      const Expr load = left(tile.rows + FloorMod(tile.slot_column * share + ahead, height));
      return Prefetch(load->buffer, load->operands);
    });
  }

  // The first rounds of a tile's last block fetch what the next tile's epilogue will read and
  // write, a row or two each. A burst of them all would be dropped in part.
  Stmt PrefetchNextEpilogue(const Tile& tile, const Step& first) const {
    if (setting_.is_output_cached || typical_.rows == 1) return nullptr;
    const int64_t rounds = blocking_.run.size / blocking_.unroll;
    const int64_t share = loop::CeilDivide(cuts_.tall_rows, rounds * blocking_.segments.size);
    const Expr top = (first.slot_segment * rounds + FloorDiv(first.slot, blocking_.unroll)) * share;
    const int64_t width = blocking_.tile.columns;
    const Expr wraps = Le(tile.panels.count, tile.slot_column + 1);
    const Expr first_row = tile.first_row + Select(wraps, tile.rows, 0) + top;
    const Expr first_column = Select(wraps, tile.panels.first * width, tile.first_column + width);
    const Stmt rows = loop::Unrolled("row", share, [&](const Expr& row) {
      loop::Stmts prefetches;
      for (const te::Tensor& tensor : view_.epilogue().Tensors()) {
        for (int64_t column = 0; column < width;
             column += kCacheLineBytes / tensor->dtype.bytes()) {
          prefetches.push_back(Prefetch(
              tensor.buffer(), view_.Index(tile.batch, first_row + row, first_column + column)));
        }
      }
      return loop::Seq(prefetches);
    });
    return If(And(Eq(tile.depth_block, depth_blocks_ - 1), Lt(top, cuts_.tall_rows)), rows);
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
  ContractionSetting setting_;
  MicroKernel kernel_;
  ContractionTypes types_;
  int64_t step_depth_;
  OpenProductShape shape_;
  ProductShape typical_;
  Blocking blocking_;
  Cuts cuts_;
  int64_t lanes_;
  Expr depth_blocks_;
  Buffer partials_;
  Buffer decoded_;  // A task's block of weights, if they are stored in fewer bits.
  std::optional<StagedRows> staged_;
};

}  // namespace

Stmt BuildContraction(const Contraction& contraction, const te::Tensor& output,
                      const te::Region& region, const CpuModel& cpu, Knobs& knobs,
                      const ContractionSetting& setting) {
  ContractionTypes types = contraction.types;
  if (types.right.is_half()) types.right = types.left;
  const MicroKernel* const found = FindMicroKernel(cpu.micro_kernels, types);
  CHECK(found != nullptr);
  MicroKernel kernel = *found;
  MatrixView view(contraction, output, region);
  if (kernel.depth == 1) {
    const RegisterTile tallest =
        cpu.Tile(types.sums, loop::IntValue(contraction.right.load->buffer->shape.back()));
    kernel.tile.columns = tallest.columns;
    if (const std::optional<int64_t> rows = loop::AsInt(view.shape(1).rows); rows > 1) {
      std::vector<int64_t> heights = {3, 4, 5, 6, 8, 12};
      std::erase_if(heights,
                    [&](int64_t each) { return each > std::min(tallest.rows, *rows + 1); });
      kernel.tile.rows = knobs.Choose("rows", tallest.rows, heights);
    }
  }
  return ContractionBuilder(std::move(view), kernel, cpu, knobs, setting).Build();
}

Stmt BuildWholeContraction(const Contraction& contraction, const te::Tensor& output,
                           const CpuModel& cpu, Knobs& knobs) {
  // With fewer, the spare rows of a tile cost less than a launch.
  constexpr int64_t kFewestWeights = 1 << 14;
  te::Region region = te::Region::Whole(output);
  const OpenProductShape shape = MatrixView(contraction, output, region).shape(1);
  Stmt general = BuildContraction(contraction, output, region, cpu, knobs);
  if (loop::AsInt(shape.rows) || contraction.depth.variables.size() > 1 ||
      loop::AsInt(shape.run * shape.columns).value_or(0) < kFewestWeights)
    return general;
  for (size_t axis = 0; axis + 1 < region.extents.size(); ++axis) {
    if (!contraction.axes[axis].in_right) region.extents[axis] = 1;
  }
  Knobs untuned;
  return If(Eq(shape.rows, 1), BuildContraction(contraction, output, region, cpu, untuned),
            general);
}

}  // namespace tenon::backends
