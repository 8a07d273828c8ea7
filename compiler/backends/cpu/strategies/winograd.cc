// The loop nest, from the outside in:
//
//   for each block of tiles
//     for each tile:    take its inputs to the points, reading the padding as zeros; screen it
//     for each point:   [tiles, inputs] times [inputs, outputs], as any other product
//     for each tile:    bring its products back, apply the epilogue and store; repair it if it is
//                       suspect (see winograd_repair.h)
//
// Where there are many tiles, a block is a task, and small enough for the second-level cache. Where
// there are few, they are one block, and threads share each of its three steps. For an open number
// of tiles there is code for both, and for the direct sum of a very few pixels.

#include "compiler/backends/cpu/strategies/winograd.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "compiler/backends/cpu/strategies/channels.h"
#include "compiler/backends/cpu/strategies/contraction.h"
#include "compiler/backends/cpu/strategies/cuts.h"
#include "compiler/backends/cpu/strategies/tasks.h"
#include "compiler/backends/cpu/strategies/winograd_plain.h"
#include "compiler/backends/cpu/strategies/winograd_repair.h"
#include "compiler/backends/epilogue.h"
#include "compiler/backends/tensor_facts.h"
#include "compiler/loop/walk.h"

namespace tenon::backends {
namespace {

using loop::Buffer;
using loop::Expr;
using loop::Exprs;
using loop::LoopKind;
using loop::Stmt;
using Matrix = ops::Winograd::Matrix;

// Each block reads all the weights, which fewer register tiles would not pay for.
constexpr int64_t kLeastRegisterTiles = 3;

// With fewer, it is cheaper to keep all the points outside the cache than to read weights from
// there for each block.
constexpr int64_t kLeastBlocks = 6;

// The most tiles of a block that is a task.
int64_t FittingTiles(const ops::WinogradOperands& operands, const Expr& outputs,
                     const CpuModel& cpu) {
  const DType dtype = operands.data->dtype;
  const int64_t tile_bytes = operands.transforms.points() * dtype.bytes() *
                             loop::IntValue(operands.data->shape[3] + outputs);
  const int64_t height = cpu.Tile(dtype).rows;
  return std::max(cpu.l2_bytes / 2 / tile_bytes / height, kLeastRegisterTiles) * height;
}

using Row = std::vector<double>;
using Element = absl::FunctionRef<Expr(int64_t position)>;

// Whether two coefficients differ at most in their signs.
bool AreAlike(double a, double b) { return std::abs(std::abs(a) - std::abs(b)) < 1e-9; }

// The sum of each element times its coefficient. Neighbours with like coefficients are combined
// first.
Expr Dot(const Row& coefficients, Element element) {
  Expr sum;
  for (int64_t i = std::ssize(coefficients) - 1; i >= 0; --i) {
    const double coefficient = coefficients[i];
    if (coefficient == 0) continue;
    Expr term = element(i);
    // The opposite points are numbers 1 and 2, and 3 and 4.
    if (i % 2 == 0 && i > 0 && AreAlike(coefficient, coefficients[i - 1])) {
      --i;
      term = coefficient * coefficients[i] > 0 ? term + element(i) : term - element(i);
    }
    term = term * Like(term, coefficient);
    sum = sum ? sum + term : term;
  }
  return sum;
}

// One element of `matrix` times a column. But for 0 and infinity, the points come in opposite
// pairs, whose rows or columns are alike. Written so, their common sums are computed once, which
// saves a third of the work.
Expr RowTimes(const Matrix& matrix, int64_t row, Element element) {
  const int64_t first = row % 2 == 1 ? row : row - 1;
  if (first < 0 || first + 1 >= std::ssize(matrix) ||
      !std::ranges::equal(matrix[first], matrix[first + 1], AreAlike)) {
    return Dot(matrix[row], element);
  }
  Row same = matrix[first];
  Row opposite = matrix[first];
  for (size_t i = 0; i < same.size(); ++i)
    (matrix[first][i] * matrix[first + 1][i] > 0 ? opposite : same)[i] = 0;
  const Expr even = Dot(same, element);
  const Expr odd = Dot(opposite, element);
  return row == first ? even + odd : even - odd;
}

// Multiplies `matrix` by the column that `read` gives. `largest`, unless it is null, takes in the
// magnitudes of that column, while they are in registers.
Stmt Transform(const Matrix& matrix, DType dtype, const Channels& channels,
               const LaneReduction* largest,
               absl::FunctionRef<Expr(int64_t position, const Expr& lane)> read,
               absl::FunctionRef<Stmt(int64_t position, const Expr& lane, const Expr& sum)> write) {
  const int64_t length = std::ssize(matrix[0]);
  const Buffer line = loop::MakeBuffer("line", dtype, {length, channels.count});
  loop::Stmts steps;
  for (int64_t i = 0; i < length; ++i) {
    steps.push_back(
        channels.ForEach([&](const Expr& lane) { return Store(line, {i, lane}, read(i, lane)); }));
  }
  if (largest != nullptr) {
    steps.push_back(channels.ForEach([&](const Expr& lane) {
      Expr magnitude = Abs(Load(line, {0, lane}));
      for (int64_t i = 1; i < length; ++i)
        magnitude = Larger(magnitude, Abs(Load(line, {i, lane})));
      return largest->Add(lane, magnitude);
    }));
  }
  for (int64_t row = 0; row < std::ssize(matrix); ++row) {
    steps.push_back(channels.ForEach([&](const Expr& lane) {
      return write(row, lane,
                   RowTimes(matrix, row, [&](int64_t i) { return Load(line, {i, lane}); }));
    }));
  }
  return Allocate(line, loop::Seq(steps));
}

// The same along both axes of a square: `matrix`, times the square, times the transposed matrix.
Stmt TransformSquare(
    const Matrix& matrix, DType dtype, const Channels& channels, const LaneReduction* largest,
    absl::FunctionRef<Expr(const Expr& row, const Expr& column, const Expr& channel)> read,
    absl::FunctionRef<Stmt(const Expr& row, const Expr& column, const Expr& channel,
                           const Expr& sum)>
        write,
    absl::FunctionRef<Stmt(const Expr& column)> prefetch) {
  const int64_t rows = std::ssize(matrix);
  const int64_t columns = std::ssize(matrix[0]);
  const Buffer halfway = loop::MakeBuffer("halfway", dtype, {rows, columns, channels.count});
  const Stmt down = loop::For("column", columns, LoopKind::kSerial, [&](const Expr& column) {
    const Stmt transform = Transform(
        matrix, dtype, channels, largest,
        [&](int64_t row, const Expr& lane) { return read(row, column, channels.first + lane); },
        [&](int64_t row, const Expr& lane, const Expr& sum) {
          return Store(halfway, {row, column, lane}, sum);
        });
    return loop::Seq({prefetch(column), transform});
  });
  const Stmt across = loop::For("row", rows, LoopKind::kSerial, [&](const Expr& row) {
    return Transform(
        matrix, dtype, channels, /*largest=*/nullptr,
        [&](int64_t column, const Expr& lane) { return Load(halfway, {row, column, lane}); },
        [&](int64_t column, const Expr& lane, const Expr& sum) {
          return write(row, column, channels.first + lane, sum);
        });
  });
  return Allocate(halfway, loop::Seq({down, across}));
}

class WinogradBuilder {
 public:
  WinogradBuilder(const ops::WinogradOperands& operands, const te::Tensor& convolution,
                  const te::Tensor& output, const Cut& blocks, const CpuModel& cpu, Knobs& knobs)
      : operands_(operands),
        cpu_(cpu),
        knobs_(knobs),
        dtype_(convolution->dtype),
        shape_(convolution->shape),
        epilogue_(convolution, output),
        blocks_(blocks),
        points_(te::Placeholder(
            "points", dtype_,
            {operands.transforms.points(), blocks_.greatest_size, operands.data->shape[3]})),
        products_(te::Placeholder("products", dtype_,
                                  {points_->shape[0], blocks_.greatest_size, shape_[3]})),
        suspects_(loop::MakeBuffer("suspects", kBool, {blocks_.greatest_size})) {}

  Stmt Build() const {
    if (loop::AsInt(blocks_.count) == 1) return Block(0, blocks_.size, /*is_task=*/false);
    return WithThreads([&](const Expr& threads) {
      // Each piece reads all the weights again, so there are no more than the threads need.
      const Expr tallest = cpu_.Tile(dtype_).rows;
      const Expr pieces = Max(
          Min(FloorDiv(threads + threads, Max(blocks_.count, 1)), CeilDiv(blocks_.size, tallest)),
          1);
      return loop::For("task", blocks_.count * pieces, LoopKind::kParallel, [&](const Expr& task) {
        std::vector<loop::Definition> names;
        const Expr block = NameUpTo(blocks_.count - 1, FloorDiv(task, pieces), names);
        const Cut::Part tiles = blocks_.Piece(block, FloorMod(task, pieces), pieces, names);
        return Define(names, If(Lt(0, tiles.count), Block(tiles.first, tiles.count, true)));
      });
    });
  }

 private:
  Stmt Block(const Expr& first, const Expr& count, bool is_task) const {
    // A short block repeats its last tile, so that a register tile reads only numbers.
    const Expr filled =
        is_task
            ? Min(count +
                      (cpu_.Tile(dtype_, loop::IntValue(operands_.panels->shape.back())).rows - 1),
                  blocks_.size)
            : count;
    const Stmt forth = loop::For("slot", filled, LoopKind::kParallel, [&](const Expr& slot) {
      return loop::Let("tile", first + Min(slot, count - 1),
                       [&](const Expr& tile) { return ToPoints(slot, tile); });
    });
    const Stmt back = loop::For("slot", count, LoopKind::kParallel,
                                [&](const Expr& slot) { return FromPoints(slot, first + slot); });
    Stmt whole = Allocate(suspects_, loop::Seq({forth, Multiply(count, is_task), back}));
    for (const te::Tensor& tensor : {products_, points_}) {
      // In whole cache lines, and an odd number of those, or the points of a tile would compete for
      // a few sets of the cache.
      const int64_t line = kCacheLineBytes / dtype_.bytes();
      Exprs shape = tensor->shape;
      shape[2] = (loop::CeilDivide(loop::IntValue(shape[2]), line) | 1) * line;
      const Buffer padded = loop::MakeBuffer(tensor->name, dtype_, shape);
      whole = Allocate(padded, Redirect(whole, tensor.buffer(), padded, {}));
    }
    return whole;
  }

  Stmt Multiply(const Expr& count, bool is_task) const {
    if (operands_.has_plain_weights())
      return MultiplyByPlainWeights(operands_, points_, products_.buffer(), cpu_);
    const te::Tensor sums =
        te::Reduce("products", products_->shape, te::Reducer::kSum, {points_->shape[2]},
                   [&](const Exprs& i, const Exprs& k) {
                     return points_({i[0], i[1], k[0]}) * operands_.Weight(i[0], k[0], i[2]);
                   });
    te::Region used = te::Region::Whole(sums);
    used.extents[1] = blocks_.size;
    const Stmt loops =
        BuildContraction(Contraction::Recognize(sums).value(), sums, used, cpu_, knobs_,
                         {.is_in_task = is_task,
                          .is_output_cached = is_task,
                          .live_rows = is_task ? count : Expr()});
    return Redirect(loops, sums.buffer(), products_.buffer(), {});
  }

  // Starts one of a tile's pixels, in a tensor of images, toward the cache.
  Stmt Fetch(const te::Tensor& images, const Exprs& tile, const Expr& row, const Expr& column,
             const Expr& channel) const {
    const int64_t side = operands_.transforms.side;
    return Prefetch(images.buffer(),
                    {tile[0], tile[1] * side + row, tile[2] * side + column, channel});
  }

  // Both transforms take a cache line at a time: a tile's points lie far apart, and may compete for
  // one set of the cache.
  Stmt ToPoints(const Expr& slot, const Expr& tile) const {
    const ops::Winograd& transforms = operands_.transforms;
    const Exprs place = Unflatten(tile, operands_.tiles);
    const Exprs next = Unflatten(tile + 1, operands_.tiles);
    const LaneReduction peak = LaneReduction::Largest("peak", dtype_);
    const Stmt lines = ForEachLine(points_->shape[2], dtype_, [&](const Channels& channels) {
      const LaneReduction largest = LaneReduction::Largest("largest", dtype_);
      const Stmt transform = TransformSquare(
          transforms.input, dtype_, channels, &largest,
          [&](const Expr& row, const Expr& column, const Expr& channel) {
            return operands_.Input(place, row, column, channel);
          },
          [&](const Expr& row, const Expr& column, const Expr& channel, const Expr& sum) {
            return Store(points_.buffer(), {row * transforms.span + column, slot, channel}, sum);
          },
          [&](const Expr& column) {
            return loop::Unrolled("row", transforms.span, [&](const Expr& row) {
              return Fetch(operands_.data, next, row - operands_.padding[0],
                           column - operands_.padding[1], channels.first);
            });
          });
      const Stmt weigh = channels.ForEach([&](const Expr& lane) {
        return peak.Add(lane, largest.At(lane) * operands_.gains({channels.first + lane}));
      });
      return largest.Around(loop::Seq({transform, weigh}));
    });
    return peak.Around(loop::Seq(
        {lines, peak.Fold(), ScreenTile(operands_, place, peak.result(), suspects_, slot)}));
  }

  Stmt FromPoints(const Expr& slot, const Expr& tile) const {
    const ops::Winograd& transforms = operands_.transforms;
    const Exprs place = Unflatten(tile, operands_.tiles);
    // It is finite only if every sum is: if no input or weight was otherwise, and nothing
    // overflowed.
    const LaneReduction total = LaneReduction::Sum("total", dtype_);
    const Exprs next = Unflatten(tile + 1, operands_.tiles);
    const Stmt lines = ForEachLine(shape_[3], dtype_, [&](const Channels& channels) {
      return TransformSquare(
          transforms.output, dtype_, channels, /*largest=*/nullptr,
          [&](const Expr& row, const Expr& column, const Expr& channel) {
            return products_({row * transforms.span + column, slot, channel});
          },
          [&](const Expr& row, const Expr& column, const Expr& channel, const Expr& sum) {
            const Expr y = place[1] * transforms.side + row;
            const Expr x = place[2] * transforms.side + column;
            return If(And(Lt(y, shape_[1]), Lt(x, shape_[2])),
                      loop::Seq({total.Add(channel - channels.first, sum),
                                 epilogue_.Finish({place[0], y, x, channel}, sum)}));
          },
          [&](const Expr& column) {
            loop::Stmts fetches;
            for (const te::Tensor& tensor : epilogue_.Tensors()) {
              for (int64_t row = 0; row < transforms.side; ++row)
                fetches.push_back(Fetch(tensor, next, row, column, channels.first));
            }
            return If(Lt(column, transforms.side), Seq(fetches));
          });
    });
    const Expr is_finite = Lt(Abs(total.result()), loop::Highest(dtype_));
    const Stmt repair = If(Or(Load(suspects_, {slot}), Not(is_finite)),
                           RepairTile(operands_, place, is_finite, shape_, epilogue_));
    return total.Around(loop::Seq({lines, total.Fold(), repair}));
  }

  const ops::WinogradOperands& operands_;
  const CpuModel& cpu_;
  Knobs& knobs_;
  DType dtype_;
  Exprs shape_;
  Epilogue epilogue_;
  Cut blocks_;
  te::Tensor points_;    // [points, tiles of a block, inputs]
  te::Tensor products_;  // [points, tiles of a block, outputs]
  Buffer suspects_;      // For each tile of a block: whether it failed its screening.
};

// Gathers each pixel's window into a row, and multiplies those by the plain weights.
Stmt SumDirectly(const ops::WinogradOperands& operands, const te::Tensor& convolution,
                 const te::Tensor& output, const CpuModel& cpu) {
  constexpr int64_t kTaps = ops::Winograd::kTaps;
  const Exprs places(convolution->shape.begin(), convolution->shape.end() - 1);
  const Expr& inputs = operands.data->shape[3];
  const te::Tensor& panels = operands.plain_panels.value();
  const te::Tensor windows = te::Placeholder("windows", convolution->dtype,
                                             {operands.few_pixels, inputs * (kTaps * kTaps)});
  const te::Tensor sums = te::Reduce(
      "pixels", {operands.few_pixels, convolution->shape[3]}, te::Reducer::kSum,
      {windows->shape[1]}, [&](const Exprs& i, const Exprs& k) {
        const Expr& width = panels->shape[2];
        return windows({i[0], k[0]}) * panels({FloorDiv(i[1], width), k[0], FloorMod(i[1], width)});
      });
  const Expr count = loop::ExtentVariable("pixels", operands.few_pixels);
  const auto each = [&](const Expr& channels,
                        absl::FunctionRef<Stmt(const Expr&, const Exprs&, const Channels&)> body) {
    return loop::For("pixel", count, LoopKind::kParallel, [&](const Expr& pixel) {
      return ForEachLine(channels, sums->dtype, [&](const Channels& line) {
        return body(pixel, Unflatten(pixel, places), line);
      });
    });
  };
  const Stmt gather = each(inputs, [&](const Expr& pixel, const Exprs& at, const Channels& line) {
    return loop::For("tap", kTaps * kTaps, LoopKind::kSerial, [&](const Expr& tap) {
      return line.ForEach([&](const Expr& lane) {
        return Store(windows.buffer(), {pixel, tap * inputs + line.first + lane},
                     operands.Input({at[0], 0, 0}, at[1] + FloorDiv(tap, kTaps),
                                    at[2] + FloorMod(tap, kTaps), line.first + lane));
      });
    });
  });
  const Epilogue epilogue(convolution, output);
  const Stmt finish =
      each(sums->shape[1], [&](const Expr& pixel, const Exprs& at, const Channels& line) {
        return line.ForEach([&](const Expr& lane) {
          return epilogue.Finish({at[0], at[1], at[2], line.first + lane},
                                 sums({pixel, line.first + lane}));
        });
      });
  Knobs untuned;
  const Stmt multiply = BuildContraction(Contraction::Recognize(sums).value(), sums,
                                         {{0, 0}, {count, sums->shape[1]}}, cpu, untuned);
  return Let(
      count, Product(places),
      Allocate(windows.buffer(), Allocate(sums.buffer(), loop::Seq({gather, multiply, finish}))));
}

}  // namespace

Stmt BuildWinograd(const ops::WinogradOperands& operands, const te::Tensor& convolution,
                   const te::Tensor& output, const CpuModel& cpu, Knobs& knobs) {
  const auto build = [&](const Cut& blocks, Knobs& own) {
    return WinogradBuilder(operands, convolution, output, blocks, cpu, own).Build();
  };
  const int64_t fitting = FittingTiles(operands, convolution->shape[3], cpu);
  const Expr count = Product(operands.tiles);
  if (const std::optional<int64_t> tiles = loop::AsInt(count)) {
    const Blocks blocks = Blocks::Evenly(*tiles, fitting);
    if (operands.has_plain_weights()) return build(Cut::Of(count, *tiles), knobs);
    const bool are_weights_cached =
        loop::IntValue(loop::Product(operands.panels->shape)) * kFloat32.bytes() <=
        cpu.l2_bytes / 2;
    const int64_t size =
        are_weights_cached || blocks.count() >= kLeastBlocks ? blocks.size : *tiles;
    return build(Cut::Of(count, knobs.Choose("block", size, Blocks::SizesFor(*tiles))), knobs);
  }
  const int64_t few = fitting * (kLeastBlocks - 1);
  const Expr tiles = loop::ExtentVariable("tiles", std::min(Estimate(count), few));
  const Expr blocks = CeilDiv(tiles, fitting);
  const Expr size = loop::ExtentVariable("block_tiles", fitting);
  Knobs untuned;
  Stmt by_tiles =
      Let(tiles, count,
          If(Le(tiles, few), build({tiles, tiles, 1, few}, untuned),
             Let(size, CeilDiv(tiles, blocks), build({tiles, size, blocks, fitting}, knobs))));
  if (!operands.plain_panels) return by_tiles;
  const Exprs& shape = convolution->shape;
  return If(Le(shape[0] * shape[1] * shape[2], operands.few_pixels),
            SumDirectly(operands, convolution, output, cpu), by_tiles);
}

}  // namespace tenon::backends
