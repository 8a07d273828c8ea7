// The loop nest, from the outside in:
//
//   parallel task              some rows of the result
//     for each strip of adjacent pixels
//       for each vector of channels
//         for each row of the window that is in the image
//           for each of its taps, and each pixel:   sums[pixel] += data * weight
//         apply the epilogue and store
//
// The taps and pixels are unrolled, so that the pixels share their loads. ops::kNarrowConv has such
// sums for each distance, and exchanges their lanes as it adds them up. The strips at the ends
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
constexpr int64_t kOpenWidth = 24;      // Every size of strip divides it.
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
    window.data = data;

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
  Expr data;  // Its load.
  Expr term;  // For the lane of its input.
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
        prefetches_(lanes_ * window.data->dtype.bytes() == kCacheLineBytes &&
                    Estimate(Product(window.data->buffer->shape)) * window.data->dtype.bytes() >
                        cpu.l2_bytes / 2),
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

  // A copy of what one strip reads, from the column `left` on, with zeros for the padding.
  struct Patch {
    loop::Buffer copy;
    Expr left;
    Stmt fill;
  };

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
    while (begin < std::min(end, kMostEdgeStrips) && !is_plain(begin))
      strips.push_back(own(begin++));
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
    const Patch patch = PatchOf(first, pixels, lanes);
    const Expr is_inside =
        edge == Edge::kNone || patch.copy ? loop::Bool(true) : window_.column_is_inside;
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
    const auto add_up = [&](int64_t distance) {
      const Stmt start = each([&](const Exprs& slot, const Exprs&) {
        return Store(sums, slot, taps.combiner.identities[0]);
      });
      const Expr any_term = window_.Term(is_inside, distance);
      const auto add_row = [&](const Expr& row) {
        loop::Stmts steps;
        for (int64_t column = 0; column < loop::IntValue(taps.extents[1]); ++column) {
          steps.push_back(each([&](const Exprs& slot, const Exprs& index) {
            const Expr term = Rewrite(window_.At(any_term, index, row, column), [&](const Expr& e) {
              if (!patch.copy || e->buffer != window_.data->buffer) return e;
              return Load(patch.copy, {row, e->operands[2] - patch.left, slot[1]});
            });
            return Store(sums, slot, taps.combiner({Load(sums, slot)}, {term})[0]);
          }));
        }
        return If(window_.At(window_.row_is_inside, first, row, 0), loop::Seq(steps));
      };
      return loop::Seq({start, loop::For("tap_row", taps.extents[0], LoopKind::kSerial, add_row)});
    };
    const loop::Buffer totals = loop::MakeBuffer("totals", sums->dtype, sums->shape);
    loop::Stmts steps = {PrefetchNextRow(first, pixels), patch.fill};
    for (int64_t distance = 0; distance < window_.distances; ++distance) {
      steps.push_back(add_up(distance));
      steps.push_back(each([&](const Exprs& slot, const Exprs&) {
        const Expr sum = FromLane(Load(sums, slot), distance);
        return Store(totals, slot, distance == 0 ? sum : Load(totals, slot) + sum);
      }));
    }
    steps.push_back(each([&](const Exprs& slot, const Exprs& index) {
      return epilogue_.Finish(index, Load(totals, slot));
    }));
    const Stmt whole = Allocate(totals, Allocate(sums, loop::Seq(steps)));
    return patch.copy ? Allocate(patch.copy, whole) : whole;
  }

  // Data that is read for many distances is copied first, since pixels of many channels compete for
  // a few sets of the cache. Otherwise the patch is empty.
  Patch PatchOf(const Exprs& first, int64_t pixels, int64_t lanes) const {
    constexpr int64_t kFewestDistances = 8;
    constexpr int64_t kMostVectors = 128;
    const Exprs& extents = window_.taps.extents;
    const Expr& column = window_.data->operands[2];
    const Expr left = window_.At(column, first, 0, 0);
    const Exprs last = {first[0], first[1], first[2] + (pixels - 1), first[3]};
    const int64_t span =
        Difference(window_.At(column, last, 0, extents[1] - 1), left).value_or(kMostVectors) + 1;
    if (window_.distances < kFewestDistances || span * loop::IntValue(extents[0]) > kMostVectors)
      return {};
    const loop::Buffer copy =
        loop::MakeBuffer("patch", window_.data->dtype, {extents[0], span, lanes});
    const auto fill_row = [&](const Expr& row) {
      const Stmt pixel = loop::For("x", span, LoopKind::kSerial, [&](const Expr& x) {
        return loop::For("lane", lanes, LoopKind::kVectorized, [&](const Expr& lane) {
          const loop::Buffer& data = window_.data->buffer;
          const Expr y = window_.At(window_.data->operands[1], first, row, 0);
          return Store(copy, {row, x, lane},
                       IfThenElse(InRange(left + x, data->shape[2]),
                                  Load(data, {first[0], y, left + x, first[3] + lane}),
                                  loop::Constant(data->dtype, 0)));
        });
      });
      return If(window_.At(window_.row_is_inside, first, row, 0), pixel);
    };
    return {copy, left, loop::For("tap_row", extents[0], LoopKind::kSerial, fill_row)};
  }

  // What the strip below this one will be the first to read, and what it will write.
  Stmt PrefetchNextRow(const Exprs& first, int64_t pixels) const {
    if (!prefetches_) return nullptr;
    const Exprs& axes = window_.sum.axes();
    const Exprs& extents = window_.taps.extents;
    const auto stride = [&](int axis) {
      const Expr& place = window_.data->operands[axis];
      const int64_t step =
          Difference(Substitute(place, {axes[axis]}, {axes[axis] + 1}), place).value_or(1);
      return std::min({step, loop::IntValue(extents[axis - 1]), int64_t{2}});
    };
    loop::Stmts fetches;
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      const Exprs below = {first[0], first[1] + 1, first[2] + pixel, first[3]};
      for (const te::Tensor& tensor : epilogue_.Tensors())
        fetches.push_back(Prefetch(tensor.buffer(), below));
      for (int64_t tap = 0; tap < stride(1) * stride(2); ++tap) {
        const Expr load = window_.At(window_.data, below, extents[0] - 1 - tap / stride(2),
                                     FloorDiv(extents[1], 2) - tap % stride(2));
        fetches.push_back(Prefetch(load->buffer, load->operands));
      }
    }
    return Seq(fetches);
  }

  const Window& window_;
  const te::Region& region_;
  Expr width_;
  int64_t channels_;
  Epilogue epilogue_;
  int64_t lanes_;
  bool prefetches_;  // Whether a vector is a cache line, of data that is likely not in the cache.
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
