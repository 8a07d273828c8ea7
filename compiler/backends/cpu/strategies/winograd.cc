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
#include "compiler/backends/cpu/strategies/winograd_repair.h"
#include "compiler/backends/epilogue.h"
#include "compiler/backends/tensor_facts.h"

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

// Fewer would not balance as tasks.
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
        write) {
  const int64_t rows = std::ssize(matrix);
  const int64_t columns = std::ssize(matrix[0]);
  const Buffer halfway = loop::MakeBuffer("halfway", dtype, {rows, columns, channels.count});
  const Stmt down = loop::For("column", columns, LoopKind::kSerial, [&](const Expr& column) {
    return Transform(
        matrix, dtype, channels, largest,
        [&](int64_t row, const Expr& lane) { return read(row, column, channels.first + lane); },
        [&](int64_t row, const Expr& lane, const Expr& sum) {
          return Store(halfway, {row, column, lane}, sum);
        });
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
        products_(te::Reduce("products", {points_->shape[0], blocks_.greatest_size, shape_[3]},
                             te::Reducer::kSum, {points_->shape[2]},
                             [&](const Exprs& i, const Exprs& k) {
                               return points_({i[0], i[1], k[0]}) *
                                      operands.Weight(i[0], k[0], i[2]);
                             })),
        suspects_(loop::MakeBuffer("suspects", kBool, {blocks_.greatest_size})) {}

  Stmt Build() const {
    if (loop::AsInt(blocks_.count) == 1) return Block(0);
    return loop::For("block", blocks_.count, LoopKind::kParallel,
                     [&](const Expr& block) { return Block(block); });
  }

 private:
  Stmt Block(const Expr& block) const {
    // A short block repeats its last tile, so that the product has one shape and reads only
    // numbers.
    const Stmt forth = loop::For("slot", blocks_.size, LoopKind::kParallel, [&](const Expr& slot) {
      return loop::Let("tile", Min(block * blocks_.size + slot, blocks_.total - 1),
                       [&](const Expr& tile) { return ToPoints(slot, tile); });
    });
    const Stmt back = loop::For("slot", blocks_.size, LoopKind::kParallel, [&](const Expr& slot) {
      const Expr tile = block * blocks_.size + slot;
      return If(Lt(tile, blocks_.total), FromPoints(slot, tile));
    });
    te::Region used = te::Region::Whole(products_);
    used.extents[1] = blocks_.size;
    const Stmt multiply =
        BuildContraction(Contraction::Recognize(products_).value(), products_, used, cpu_, knobs_);
    Stmt whole = loop::Seq({forth, multiply, back});
    for (const Buffer& buffer : {suspects_, products_.buffer(), points_.buffer()})
      whole = Allocate(buffer, whole);
    return whole;
  }

  // Both transforms take a cache line at a time: a tile's points lie far apart, and may compete for
  // one set of the cache.
  Stmt ToPoints(const Expr& slot, const Expr& tile) const {
    const ops::Winograd& transforms = operands_.transforms;
    const Exprs place = Unflatten(tile, operands_.tiles);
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
    const int64_t size = blocks.count() >= kLeastBlocks ? blocks.size : *tiles;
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
