#include "compiler/backends/cpu/strategies/winograd_repair.h"

#include <algorithm>
#include <vector>

#include "compiler/backends/cpu/strategies/channels.h"

namespace tenon::backends {
namespace {

using loop::Buffer;
using loop::Expr;
using loop::Exprs;
using loop::LoopKind;
using loop::Stmt;
using ops::WinogradOperands;

constexpr int64_t kTaps = ops::Winograd::kTaps;

// How far a tile's peak may be above the highest level in each window. The method's error grows
// with the peak, from at most about 1e-5 of a typical output where the tile is even. On photographs
// the ResNets' tiles stay below 7, but beside a blank region, which holds only biases, 20 is usual.
constexpr double kWindowContrast = 32;
// The same for each pixel, since a filter may give no weight to the large part of its window. It is
// wider because one pixel of sparse data is often faint by chance.
constexpr double kPixelContrast = 1024;

Expr Smaller(const Expr& a, const Expr& b) { return Select(Lt(b, a), b, a); }

// Zeros are not faint: they round nothing, and padding and ReLU make many.
Expr IsFaint(const Expr& level, double contrast, const Expr& peak) {
  return And(Lt(Like(level, 0), level), Lt(level * Like(level, contrast), peak));
}

// `use` of the level of a pixel, whose channels `read` gives.
Stmt WithLevel(const WinogradOperands& operands, absl::FunctionRef<Expr(const Expr& channel)> read,
               absl::FunctionRef<Stmt(const Expr& level)> use) {
  const DType dtype = operands.data->dtype;
  const LaneReduction level = LaneReduction::Largest("level", dtype);
  const Stmt terms = ForEachLine(operands.data->shape[3], dtype, [&](const Channels& channels) {
    return channels.ForEach([&](const Expr& lane) {
      const Expr channel = channels.first + lane;
      return level.Add(lane, Abs(read(channel)) * operands.gains({channel}));
    });
  });
  return level.Around(loop::Seq({terms, level.Fold(), use(level.result())}));
}

// A pixel of a tile. One in the padding is replaced by the nearest in the image, which is in all
// the same windows, unless the padding is so wide that some windows miss the image.
Expr Sample(const WinogradOperands& operands, const Exprs& tile, const Exprs& pixel,
            const Expr& channel) {
  if (std::ranges::max(operands.padding) >= kTaps)
    return operands.Input(tile, pixel[0], pixel[1], channel);
  const auto nearest = [&](int axis) {
    const Expr place =
        tile[1 + axis] * operands.transforms.side + pixel[axis] - operands.padding[axis];
    return Min(Max(place, 0), operands.data->shape[1 + axis] - 1);
  };
  return operands.data({tile[0], nearest(0), nearest(1), channel});
}

Stmt ForEachInSquare(int64_t side,
                     absl::FunctionRef<Stmt(const Expr& row, const Expr& column)> body) {
  return loop::For("row", side, LoopKind::kSerial, [&](const Expr& row) {
    return loop::For("column", side, LoopKind::kSerial,
                     [&](const Expr& column) { return body(row, column); });
  });
}

class TileRepairer {
 public:
  TileRepairer(const WinogradOperands& operands, const Exprs& tile, const Exprs& shape,
               const Epilogue& epilogue)
      : operands_(operands), tile_(tile), shape_(shape), epilogue_(epilogue) {}

  Stmt Build(const Expr& is_finite) const {
    const Stmt rows = loop::For("row", side_, LoopKind::kSerial, [&](const Expr& row) {
      return If(Lt(tile_[1] * side_ + row, shape_[1]),
                loop::Seq({If(IsDirect(), SumDirectly(row)), StoreRow(row)}));
    });
    Stmt whole = loop::Seq({Store(is_direct_, {0}, Not(is_finite)), Examine(), rows});
    for (const Buffer& buffer : {levels_, peak_, windows_, is_direct_, sums_})
      whole = Allocate(buffer, whole);
    return whole;
  }

 private:
  Expr IsDirect() const { return Load(is_direct_, {0}); }

  Expr IsOutput(const Expr& row, const Expr& column) const {
    return And(Lt(tile_[1] * side_ + row, shape_[1]), Lt(tile_[2] * side_ + column, shape_[2]));
  }

  Stmt Examine() const {
    const int64_t span = operands_.transforms.span;
    const Expr peak = Load(peak_, {0});
    const auto redo_if = [&](const Expr& is_uneven) {
      return Store(is_direct_, {0}, Or(IsDirect(), is_uneven));
    };
    const Stmt measure = ForEachInSquare(span, [&](const Expr& row, const Expr& column) {
      return WithLevel(
          operands_,
          [&](const Expr& channel) { return operands_.Input(tile_, row, column, channel); },
          [&](const Expr& level) {
            return loop::Seq(
                {Store(levels_, {row, column}, level), Store(peak_, {0}, Larger(peak, level))});
          });
    });
    const Stmt pixels = ForEachInSquare(span, [&](const Expr& row, const Expr& column) {
      return redo_if(IsFaint(Load(levels_, {row, column}), kPixelContrast, peak));
    });
    const Stmt windows = ForEachInSquare(side_, [&](const Expr& row, const Expr& column) {
      Expr highest = Load(levels_, {row, column});
      for (int64_t tap = 1; tap < kTaps * kTaps; ++tap)
        highest = Larger(highest, Load(levels_, {row + tap / kTaps, column + tap % kTaps}));
      const Expr is_faint = IsFaint(Load(windows_, {row, column}), kWindowContrast, peak);
      return loop::Seq(
          {Store(windows_, {row, column}, highest), redo_if(And(IsOutput(row, column), is_faint))});
    });
    return loop::Seq({Store(peak_, {0}, Like(peak, 0)), measure, pixels, windows});
  }

  // Each window is laid out as a filter is, so that a sum is the dot product of two runs.
  Stmt SumDirectly(const Expr& row) const {
    const Exprs filter(operands_.taps->shape.begin() + 1, operands_.taps->shape.end());
    const Expr depth = Product(filter);
    const Buffer patches = loop::MakeBuffer("patches", dtype_, {side_, depth});
    const Stmt gather = loop::For("column", side_, LoopKind::kSerial, [&](const Expr& column) {
      return ForEachInSquare(kTaps, [&](const Expr& down, const Expr& across) {
        return loop::For("channel", filter[0], LoopKind::kSerial, [&](const Expr& channel) {
          return Store(patches, {column, FlatIndex({channel, down, across}, filter)},
                       operands_.Input(tile_, row + down, column + across, channel));
        });
      });
    });
    std::vector<LaneReduction> dots;
    dots.reserve(side_);
    for (int64_t column = 0; column < side_; ++column)
      dots.push_back(LaneReduction::Sum("dot", dtype_));
    const Stmt multiply =
        loop::For("filter", shape_[3], LoopKind::kSerial, [&](const Expr& output) {
          Stmt body = ForEachLine(depth, dtype_, [&](const Channels& steps) {
            return steps.ForEach([&](const Expr& lane) {
              const Expr weight = operands_.taps({output * depth + steps.first + lane});
              loop::Stmts terms;
              for (int64_t column = 0; column < side_; ++column) {
                terms.push_back(
                    dots[column].Add(lane, Load(patches, {column, steps.first + lane}) * weight));
              }
              return Seq(terms);
            });
          });
          for (int64_t column = 0; column < side_; ++column) {
            const LaneReduction& dot = dots[column];
            body = dot.Around(
                loop::Seq({body, dot.Fold(), Store(sums_, {column, output}, dot.result())}));
          }
          return body;
        });
    return Allocate(patches, loop::Seq({gather, multiply}));
  }

  Stmt StoreRow(const Expr& row) const {
    const Expr zero = loop::Constant(dtype_, 0);
    return loop::For("column", side_, LoopKind::kSerial, [&](const Expr& column) {
      const Stmt finish = ForEachLine(shape_[3], dtype_, [&](const Channels& channels) {
        return channels.ForEach([&](const Expr& lane) {
          const Expr channel = channels.first + lane;
          return epilogue_.Finish(
              {tile_[0], tile_[1] * side_ + row, tile_[2] * side_ + column, channel},
              IfThenElse(IsDirect(), Load(sums_, {column, channel}), zero));
        });
      });
      const Expr is_blank = Eq(Load(windows_, {row, column}), zero);
      return If(And(IsOutput(row, column), Or(IsDirect(), is_blank)), finish);
    });
  }

  const WinogradOperands& operands_;
  const Exprs& tile_;
  const Exprs& shape_;
  const Epilogue& epilogue_;
  const DType dtype_ = operands_.data->dtype;
  const int64_t side_ = operands_.transforms.side;
  const Buffer levels_ =
      loop::MakeBuffer("levels", dtype_, {operands_.transforms.span, operands_.transforms.span});
  const Buffer peak_ = loop::MakeBuffer("peak", dtype_, {1});
  const Buffer windows_ = loop::MakeBuffer("windows", dtype_, {side_, side_});  // Highest levels.
  const Buffer is_direct_ = loop::MakeBuffer("is_direct", kBool, {1});
  const Buffer sums_ = loop::MakeBuffer("sums", dtype_, {side_, shape_[3]});  // Of one row.
};

}  // namespace

Stmt ScreenTile(const WinogradOperands& operands, const Exprs& tile, const Expr& peak,
                const Buffer& suspects, const Expr& slot) {
  const int64_t last = operands.transforms.span - 1;
  const Buffer least = loop::MakeBuffer("least", peak->dtype, {1});
  loop::Stmts steps = {Store(least, {0}, peak)};
  // Every window has one of the four pixels at the centre. The edge of a large region that covers
  // those leaves out a corner.
  for (const int64_t inset : {last / 2, int64_t{0}}) {
    for (const int64_t row : {inset, last - inset}) {
      for (const int64_t column : {inset, last - inset}) {
        steps.push_back(WithLevel(
            operands,
            [&](const Expr& channel) { return Sample(operands, tile, {row, column}, channel); },
            [&](const Expr& level) {
              return Store(least, {0}, Smaller(Load(least, {0}), level));
            }));
      }
    }
  }
  steps.push_back(
      Store(suspects, {slot}, Lt(Load(least, {0}) * Like(peak, kWindowContrast), peak)));
  return Allocate(least, Seq(steps));
}

Stmt RepairTile(const WinogradOperands& operands, const Exprs& tile, const Expr& is_finite,
                const Exprs& shape, const Epilogue& epilogue) {
  return TileRepairer(operands, tile, shape, epilogue).Build(is_finite);
}

}  // namespace tenon::backends
