// The loop nest, from the outside in:
//
//   for each block of tiles
//     for each tile:    take its inputs to the points, reading the padding as zeros
//     for each point:   [tiles, inputs] times [inputs, outputs], as any other product
//     for each tile:    bring its products back, apply the epilogue and store
//
// Where there are many tiles, a block is a task, and small enough for the second-level cache. Where
// there are few, they are one block, and threads share each of its three steps.

#include "compiler/strategies/cpu/winograd.h"

#include <algorithm>

#include "compiler/strategies/cpu/blocking.h"
#include "compiler/strategies/cpu/contraction.h"
#include "compiler/strategies/epilogue.h"

namespace tenon::strategies {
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

Blocks BlocksOfTiles(const ops::WinogradOperands& operands, const Expr& outputs,
                     const CpuModel& cpu, Knobs& knobs) {
  const DType dtype = operands.data->dtype;
  const int64_t tiles = loop::IntValue(Product(operands.tiles));
  const int64_t tile_bytes = operands.transforms.points() * dtype.bytes() *
                             loop::IntValue(operands.data->shape[3] + outputs);
  const int64_t height = cpu.Tile(dtype).rows;
  const int64_t fitting = cpu.l2_bytes / 2 / tile_bytes / height;
  const Blocks blocks = Blocks::Evenly(tiles, std::max(fitting, kLeastRegisterTiles) * height);
  return {tiles, knobs.Choose("block", blocks.count() >= kLeastBlocks ? blocks.size : tiles,
                              Blocks::SizesFor(tiles))};
}

// Adjacent channels, which are worked on as one vector.
struct Channels {
  Stmt ForEach(absl::FunctionRef<Stmt(const Expr& lane)> body) const {
    return loop::For("lane", count, LoopKind::kVectorized, body);
  }

  Expr first;
  int64_t count;
};

// Multiplies `matrix` by the column that `read` gives.
Stmt Transform(const Matrix& matrix, DType dtype, const Channels& channels,
               absl::FunctionRef<Expr(int64_t position, const Expr& lane)> read,
               absl::FunctionRef<Stmt(int64_t position, const Expr& lane, const Expr& sum)> write) {
  const int64_t length = std::ssize(matrix[0]);
  const Buffer line = loop::MakeBuffer("line", dtype, {length, channels.count});
  loop::Stmts steps;
  for (int64_t i = 0; i < length; ++i) {
    steps.push_back(
        channels.ForEach([&](const Expr& lane) { return Store(line, {i, lane}, read(i, lane)); }));
  }
  for (int64_t row = 0; row < std::ssize(matrix); ++row) {
    steps.push_back(channels.ForEach([&](const Expr& lane) {
      std::optional<Expr> sum;
      for (int64_t i = length - 1; i >= 0; --i) {
        if (matrix[row][i] == 0) continue;
        const Expr term = Load(line, {i, lane}) * loop::Constant(dtype, matrix[row][i]);
        sum = sum ? *sum + term : term;
      }
      return write(row, lane, *sum);
    }));
  }
  return Allocate(line, loop::Seq(steps));
}

// The same along both axes of a square: `matrix`, times the square, times the transposed matrix.
Stmt TransformSquare(
    const Matrix& matrix, DType dtype, const Channels& channels,
    absl::FunctionRef<Expr(const Expr& row, const Expr& column, const Expr& channel)> read,
    absl::FunctionRef<Stmt(const Expr& row, const Expr& column, const Expr& channel,
                           const Expr& sum)>
        write) {
  const int64_t rows = std::ssize(matrix);
  const int64_t columns = std::ssize(matrix[0]);
  const Buffer halfway = loop::MakeBuffer("halfway", dtype, {rows, columns, channels.count});
  const Stmt down = loop::For("column", columns, LoopKind::kSerial, [&](const Expr& column) {
    return Transform(
        matrix, dtype, channels,
        [&](int64_t row, const Expr& lane) { return read(row, column, channels.first + lane); },
        [&](int64_t row, const Expr& lane, const Expr& sum) {
          return Store(halfway, {row, column, lane}, sum);
        });
  });
  const Stmt across = loop::For("row", rows, LoopKind::kSerial, [&](const Expr& row) {
    return Transform(
        matrix, dtype, channels,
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
                  const te::Tensor& output, const CpuModel& cpu, Knobs& knobs)
      : operands_(operands),
        cpu_(cpu),
        knobs_(knobs),
        dtype_(convolution->dtype),
        shape_(convolution->shape),
        epilogue_(convolution, output),
        blocks_(BlocksOfTiles(operands, shape_[3], cpu, knobs)),
        points_(
            te::Placeholder("points", dtype_,
                            {operands.transforms.points(), blocks_.size, operands.data->shape[3]})),
        products_(
            te::Reduce("products", {points_->shape[0], blocks_.size, shape_[3]}, te::Reducer::kSum,
                       {points_->shape[2]}, [&](const Exprs& i, const Exprs& k) {
                         return points_({i[0], i[1], k[0]}) * operands.Weight(i[0], k[0], i[2]);
                       })) {}

  Stmt Build() const {
    if (blocks_.count() == 1) return Block(0);
    return loop::For("block", blocks_.count(), LoopKind::kParallel,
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
    return Allocate(
        points_.buffer(),
        Allocate(products_.buffer(),
                 loop::Seq({forth,
                            BuildContraction(products_, products_, te::Region::Whole(products_),
                                             cpu_, knobs_),
                            back})));
  }

  // A cache line at a time: a tile's points lie far apart, and may compete for one set of the
  // cache.
  Stmt ForEachLine(const Expr& channels, absl::FunctionRef<Stmt(const Channels&)> body) const {
    const int64_t lanes = kCacheLineBytes / dtype_.bytes();
    const int64_t whole = loop::IntValue(channels) / lanes;
    const int64_t rest = loop::IntValue(channels) % lanes;
    return loop::Seq({loop::For("channels", whole, LoopKind::kSerial,
                                [&](const Expr& line) { return body({line * lanes, lanes}); }),
                      rest > 0 ? body({whole * lanes, rest}) : nullptr});
  }

  Stmt ToPoints(const Expr& slot, const Expr& tile) const {
    const ops::Winograd& transforms = operands_.transforms;
    const Exprs place = Unflatten(tile, operands_.tiles);
    return ForEachLine(points_->shape[2], [&](const Channels& channels) {
      return TransformSquare(
          transforms.input, dtype_, channels,
          [&](const Expr& row, const Expr& column, const Expr& channel) {
            return operands_.Input(place, row, column, channel);
          },
          [&](const Expr& row, const Expr& column, const Expr& channel, const Expr& sum) {
            return Store(points_.buffer(), {row * transforms.span + column, slot, channel}, sum);
          });
    });
  }

  Stmt FromPoints(const Expr& slot, const Expr& tile) const {
    const ops::Winograd& transforms = operands_.transforms;
    const Exprs place = Unflatten(tile, operands_.tiles);
    return ForEachLine(shape_[3], [&](const Channels& channels) {
      return TransformSquare(
          transforms.output, dtype_, channels,
          [&](const Expr& row, const Expr& column, const Expr& channel) {
            return products_({row * transforms.span + column, slot, channel});
          },
          [&](const Expr& row, const Expr& column, const Expr& channel, const Expr& sum) {
            const Expr y = place[1] * transforms.side + row;
            const Expr x = place[2] * transforms.side + column;
            return If(And(Lt(y, shape_[1]), Lt(x, shape_[2])),
                      epilogue_.Finish({place[0], y, x, channel}, sum));
          });
    });
  }

  const ops::WinogradOperands& operands_;
  const CpuModel& cpu_;
  Knobs& knobs_;
  DType dtype_;
  Exprs shape_;
  Epilogue epilogue_;
  Blocks blocks_;
  te::Tensor points_;    // [points, tiles of a block, inputs]
  te::Tensor products_;  // [points, tiles of a block, outputs]
};

}  // namespace

Stmt BuildWinograd(const ops::WinogradOperands& operands, const te::Tensor& convolution,
                   const te::Tensor& output, const CpuModel& cpu, Knobs& knobs) {
  return WinogradBuilder(operands, convolution, output, cpu, knobs).Build();
}

}  // namespace tenon::strategies
