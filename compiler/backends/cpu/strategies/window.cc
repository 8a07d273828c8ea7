// The loop nest, from the outside in:
//
//   parallel task              some rows of the result
//     for each strip of adjacent pixels
//       for each vector of channels
//         for each row of the window that is in the image
//           for each of its taps, and each pixel:   sums[pixel] += data * weight
//         apply the epilogue and store
//
// The taps and pixels are unrolled, so that the pixels share their loads. So are the distances of
// ops::kNarrowConv, each of which exchanges the data's lanes. The strips at the ends
// have code of their own, which leaves no test for padding in the others. In a row of open width,
// each strip chooses between code with those tests and code without.

#include "compiler/backends/cpu/strategies/window.h"

#include <algorithm>
#include <optional>

#include "compiler/backends/cpu/primitives.h"
#include "compiler/backends/cpu/strategies/cuts.h"
#include "compiler/backends/epilogue.h"
#include "compiler/backends/tensor_facts.h"
#include "compiler/loop/simplify.h"
#include "compiler/loop/walk.h"
#include "compiler/tensor/read_graph.h"

namespace tenon::backends {
namespace {

using loop::Expr;
using loop::Exprs;
using loop::LoopKind;
using loop::Stmt;

// Enough sums to hide the latency of an FMA, with registers left for a row of weights.
constexpr int64_t kStripPixels = 8;
constexpr int64_t kOpenWidth = 24;  // Every size of strip divides it.
constexpr int64_t kMostEdgeStrips = 4;  // At each end of a row.
constexpr int64_t kTaskTerms = 1 << 16;

// A reduction over the rows and columns of a window.
struct Window {
  static std::optional<Window> In(const te::Tensor& output) {
    const te::Tensors tensors = te::PostOrder({output});
    const auto sum =
        std::ranges::find_if(tensors, [](const te::Tensor& t) { return !!t.reduction(); });
    if (sum == tensors.end() || sum->rank() != 4 || !loop::AsInt((*sum)->shape[3]) ||
        !IsStatic(ReducedExtents(*sum)))
      return std::nullopt;
    Window window{*sum, sum->reduction().value_or(te::Reduction())};
    const Exprs& extents = window.taps.extents;
    if (extents.size() < 2 || loop::IntValue(extents[1]) > CpuModel::kWidestWindow)
      return std::nullopt;
    const Expr whole = OverPlaceholders(*sum);
    if (Any(whole, [](const Expr& expr) { return IsBinary(expr, loop::BinaryOp::kXor); }))
      window.distances = loop::IntValue(extents[2]);
    if (TermCount(*sum) != loop::IntValue(extents[0] * extents[1]) * window.distances)
      return std::nullopt;

    const Exprs others(window.taps.axes.begin() + 2, window.taps.axes.end());
    const Expr term = loop::Simplifier().Simplify(
        window.distances == 1 ? Substitute(whole, others, Exprs(others.size(), 0))
                              : Rewrite(whole, [](const Expr& expr) {
                                  return IsBinary(expr, loop::BinaryOp::kXor) ? expr->operands[0]
                                                                              : expr;
                                }));
    Expr data;
    ForEach(term, [&](const Expr& expr) {
      if (expr->kind == loop::ExprKind::kLoad && Uses(expr, sum->axes()[2])) data = expr;
    });
    if (!data || !data->operands.back().Is(sum->axes()[3])) return std::nullopt;
    window.data = data->buffer;

    // Padding changes no result, so a row of it is skipped.
    window.row_is_inside = InRange(data->operands[1], data->buffer->shape[1]);
    window.column_is_inside = InRange(data->operands[2], data->buffer->shape[2]);
    window.term = term;
    return window;
  }

  // The term, which is padding where `is_inside` is false.
  Expr Term(const Expr& is_inside, int64_t distance) const {
    return Rewrite(term, [&](const Expr& expr) {
      if (distances > 1 && expr.Is(taps.axes[2])) return Expr(distance);
      if (expr->buffer == data) return FromLane(expr, distance);
      if (!IsCall(expr, loop::Intrinsic::kIfThenElse)) return expr;
      return IfThenElse(is_inside, expr->operands[1], expr->operands[2]);
    });
  }

  Expr At(const Expr& expr, Exprs index, const Expr& row, const Expr& column) const {
    Exprs variables = sum.axes();
    variables.insert(variables.end(), {taps.axes[0], taps.axes[1]});
    index.insert(index.end(), {row, column});
    return Substitute(expr, variables, index);
  }

  te::Tensor sum;
  te::Reduction taps;
  int64_t distances = 1;
  loop::Buffer data;
  Expr term;  // With each lane's own data.
  Expr row_is_inside;
  Expr column_is_inside;
};

class WindowBuilder {
 public:
  WindowBuilder(const Window& window, const te::Tensor& output, const te::Region& region,
                const CpuModel& cpu, Knobs& knobs)
      : window_(window),
        region_(region),
        width_(output->shape[2]),
        channels_(loop::IntValue(output->shape[3])),
        epilogue_(window.sum, output),
        lanes_(cpu.Lanes(window.sum->dtype)),
        strips_(Blocks::Evenly(loop::AsInt(width_).value_or(kOpenWidth),
                               knobs.Choose("pixels", kStripPixels, {2, 4, 8, 12}))) {
    const Expr rows = region.extents[0] * region.extents[1];
    const int64_t per_task = knobs.Choose("task", kTaskTerms, {1 << 14, 1 << 16, 1 << 18}) /
                             (Estimate(width_) * channels_ * TermCount(window.sum));
    rows_ = Cut::Of(rows, Blocks::Evenly(Estimate(rows), per_task).size);
  }

  Stmt Build() const {
    return loop::For("task", rows_.count, LoopKind::kParallel, [&](const Expr& task) {
      const Expr first = task * rows_.size;
      const Expr count = Min(rows_.total - first, rows_.size);
      return loop::For("row", count, LoopKind::kSerial, [&](const Expr& row) {
        const Exprs place = Unflatten(first + row, {region_.extents[0], region_.extents[1]});
        const Exprs start = {region_.start[0] + place[0], region_.start[1] + place[1]};
        return loop::AsInt(width_) ? Row(start) : OpenRow(start);
      });
    });
  }

 private:
  // What a strip must look out for.
  enum class Edge : uint8_t { kNone, kPadding, kPaddingAndEnd };

  Stmt Row(const Exprs& row) const {
    const auto is_plain = [&](int64_t strip) {
      return loop::AsInt(IsPlain(row, strip * strips_.size)) == 1;
    };
    const auto own = [&](int64_t strip) {
      const int64_t first = strip * strips_.size;
      return AllChannels(row, first, std::min(strips_.size, strips_.total - first), Edge::kPadding);
    };
    int64_t begin = 0;
    int64_t end = strips_.count();
    loop::Stmts strips;
    while (begin < std::min(end, kMostEdgeStrips) && !is_plain(begin)) strips.push_back(own(begin++));
    const auto place = std::ssize(strips);
    while (end > std::max(begin, strips_.count() - kMostEdgeStrips) && !is_plain(end - 1))
      strips.insert(strips.begin() + place, own(--end));
    if (begin < end) {
      strips.insert(strips.begin() + place,
                    loop::For("strip", end - begin, LoopKind::kSerial, [&](const Expr& i) {
                      return AllChannels(row, (i + begin) * strips_.size, strips_.size,
                                         Edge::kPadding);
                    }));
    }
    return loop::Seq(strips);
  }

  // Whether the strip that starts here is whole, and sees no padding at its sides.
  Expr IsPlain(const Exprs& row, const Expr& first) const {
    const auto is_inside = [&](const Expr& x, const Expr& tap) {
      return window_.At(window_.column_is_inside, {row[0], row[1], x, 0}, 0, tap);
    };
    const Expr last = first + (strips_.size - 1);
    return loop::Simplifier().Simplify(And(And(is_inside(first, 0), Lt(last, width_)),
                                           is_inside(last, window_.taps.extents[1] - 1)));
  }

  Stmt OpenRow(const Exprs& row) const {
    const int64_t pixels = strips_.size;
    return loop::For("strip", CeilDiv(width_, pixels), LoopKind::kSerial, [&](const Expr& strip) {
      const Expr first = strip * pixels;
      return If(IsPlain(row, first), AllChannels(row, first, pixels, Edge::kNone),
                AllChannels(row, first, pixels, Edge::kPaddingAndEnd));
    });
  }

  Stmt AllChannels(const Exprs& row, const Expr& x, int64_t pixels, Edge edge) const {
    const auto vector = [&](const Expr& channel, int64_t lanes) {
      return Strip({row[0], row[1], x, channel}, pixels, lanes, edge);
    };
    const int64_t rest = channels_ % lanes_;
    return loop::Seq({loop::For("vector", channels_ / lanes_, LoopKind::kSerial,
                                [&](const Expr& v) { return vector(v * lanes_, lanes_); }),
                      rest > 0 ? vector(channels_ - rest, rest) : nullptr});
  }

  Stmt Strip(const Exprs& first, int64_t pixels, int64_t lanes, Edge edge) const {
    const Expr is_inside = edge == Edge::kNone ? loop::Bool(true) : window_.column_is_inside;
    const loop::Buffer sums = loop::MakeBuffer("sums", window_.sum->dtype, {pixels, lanes});
    // Not loops, so that the simplifier knows which taps are padding.
    const auto each = [&](absl::FunctionRef<Stmt(const Exprs& slot, const Exprs& index)> body) {
      loop::Stmts steps;
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        steps.push_back(loop::For("lane", lanes, LoopKind::kVectorized, [&](const Expr& lane) {
          const Expr x = first[2] + pixel;
          return body({pixel, lane},
                      {first[0], first[1], edge == Edge::kPaddingAndEnd ? Min(x, width_ - 1) : x,
                       first[3] + lane});
        }));
      }
      return loop::Seq(steps);
    };
    const te::Reduction& taps = window_.taps;
    const Stmt start = each([&](const Exprs& slot, const Exprs&) {
      return Store(sums, slot, taps.combiner.identities[0]);
    });
    const Stmt sum = loop::For("tap_row", taps.extents[0], LoopKind::kSerial, [&](const Expr& row) {
      loop::Stmts steps;
      for (int64_t distance = 0; distance < window_.distances; ++distance) {
        const Expr any_term = window_.Term(is_inside, distance);
        for (int64_t column = 0; column < loop::IntValue(taps.extents[1]); ++column) {
          steps.push_back(each([&](const Exprs& slot, const Exprs& index) {
            const Expr term = window_.At(any_term, index, row, column);
            return Store(sums, slot, taps.combiner({Load(sums, slot)}, {term})[0]);
          }));
        }
      }
      return If(window_.At(window_.row_is_inside, first, row, 0), loop::Seq(steps));
    });
    const Stmt end = each([&](const Exprs& slot, const Exprs& index) {
      return epilogue_.Finish(index, Load(sums, slot));
    });
    return Allocate(sums, loop::Seq({start, sum, end}));
  }

  const Window& window_;
  const te::Region& region_;
  Expr width_;
  int64_t channels_;
  Epilogue epilogue_;
  int64_t lanes_;
  Blocks strips_;
  Cut rows_;
};

}  // namespace

Stmt BuildChannelWindow(const te::Tensor& output, const te::Region& region, const CpuModel& cpu,
                        Knobs& knobs) {
  const std::optional<Window> window = Window::In(output);
  return window ? WindowBuilder(*window, output, region, cpu, knobs).Build() : nullptr;
}

}  // namespace tenon::backends
