// The loop nest, from the outside in:
//
//   parallel task              some rows of pixels
//     the padding on either side, an element at a time
//     for each vector of pixels between
//       compute a vector of each plane
//       shuffle those into pixels, and store

#include "compiler/backends/cpu/strategies/interleave.h"

#include <optional>

#include "compiler/backends/cpu/strategies/rows.h"
#include "compiler/backends/tensor_facts.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/simplify.h"
#include "compiler/loop/walk.h"

namespace tenon::backends {
namespace {

using loop::Expr;
using loop::Exprs;
using loop::LoopKind;
using loop::Stmt;

constexpr int64_t kMostPlanes = 4;

// An output whose last axes are the pixels of a row, and their planes.
struct Planes {
  static std::optional<Planes> Of(const te::Tensor& output) {
    Planes planes{.body = OverPlaceholders(output), .inside = loop::Bool(true)};
    if (planes.TakeApart(output)) return planes;
    const Expr value = Rewrite(planes.body, [&](const Expr& node) {
      if (!IsCall(node, loop::Intrinsic::kIfThenElse)) return node;
      planes.inside = And(planes.inside, node->operands[0]);
      return node->operands[1];
    });
    const Expr& x = output.axes().end()[-2];
    bool fits = !Loads(planes.inside) && IsConvex(planes.inside, x) &&
                !Uses(planes.inside, output.axes().back());
    planes.values.assign(loop::IntValue(output->shape.back()), value);
    ForEach(value, [&](const Expr& node) {
      if (node->kind != loop::ExprKind::kLoad || !Uses(node, x)) return;
      const int64_t before = Difference(x, node->operands.back()).value_or(-1);
      fits &= before >= 0 && !planes.end && node->dtype.bytes() <= kFloat32.bytes();
      planes.begin = before;
      planes.end = Min(node->buffer->shape.back() + before, output->shape.end()[-2]);
    });
    return fits && planes.end ? std::optional(planes) : std::nullopt;
  }

  // Whether each plane alone has no branch, and reads whole vectors, as in a channel shuffle.
  bool TakeApart(const te::Tensor& output) {
    const loop::Simplifier ranges = RangesOfAxes(output);
    const Expr& x = output.axes().end()[-2];
    bool fits = true;
    bool reads = false;
    for (int64_t plane = 0; plane < loop::IntValue(output->shape.back()); ++plane) {
      values.push_back(ranges.Simplify(Substitute(body, {output.axes().back()}, {plane})));
      ForEach(values.back(), [&](const Expr& node) {
        fits &= !IsCall(node, loop::Intrinsic::kIfThenElse);
        if (node->kind != loop::ExprKind::kLoad || !Uses(node, x)) return;
        reads = true;
        fits &= IsDense(node, x, ranges);
      });
    }
    if (!fits || !reads) return false;
    begin = 0;
    end = output->shape.end()[-2];
    return true;
  }

  Expr body;
  Expr inside;
  Exprs values;  // The body for each plane, where it is inside.
  Expr begin;    // Of the pixels that the source has.
  Expr end;
};

class InterleaveBuilder {
 public:
  InterleaveBuilder(const te::Tensor& output, const Planes& planes, int64_t lanes)
      : output_(output), planes_(planes), lanes_(lanes) {}

  Stmt Build() const {
    return ForEachRow(output_->shape, 2, [&](const Exprs& row) { return Row(row); });
  }

 private:
  const Expr& width() const { return output_->shape.end()[-2]; }
  const Expr& count() const { return output_->shape.back(); }

  static Exprs Index(Exprs row, const Expr& x, const Expr& plane) {
    row.insert(row.end(), {x, plane});
    return row;
  }

  Expr At(const Expr& expr, const Exprs& index) const {
    return Substitute(expr, output_.axes(), index);
  }

  Stmt Row(const Exprs& row) const {
    const Expr& begin = planes_.begin;
    const Expr& end = planes_.end;
    const Stmt vectors =
        ForEachWholeVector(begin, end, lanes_, [&](const Expr& x) { return Vector(row, x); });
    const Expr is_inside =
        And(At(planes_.inside, Index(row, begin, 0)), At(planes_.inside, Index(row, end - 1, 0)));
    return If(And(Le(begin + lanes_, end), is_inside),
              loop::Seq({Elements(row, 0, begin), vectors, Elements(row, end, width())}),
              Elements(row, 0, width()));
  }

  Stmt Elements(const Exprs& row, const Expr& begin, const Expr& end) const {
    return loop::For("pixel", end - begin, LoopKind::kSerial, [&](const Expr& pixel) {
      return loop::Unrolled("plane", loop::IntValue(count()), [&](const Expr& plane) {
        const Exprs index = Index(row, begin + pixel, plane);
        return Store(output_.buffer(), index, At(planes_.body, index));
      });
    });
  }

  Stmt Vector(const Exprs& row, const Expr& x) const {
    const loop::Buffer planes = loop::MakeBuffer("planes", output_->dtype, {count(), lanes_});
    const auto each = [&](absl::FunctionRef<Stmt(const Expr& vector, const Expr& lane)> body) {
      return loop::Unrolled("part", loop::IntValue(count()), [&](const Expr& vector) {
        return loop::For("lane", lanes_, LoopKind::kVectorized,
                         [&](const Expr& lane) { return body(vector, lane); });
      });
    };
    loop::Stmts steps;
    for (int64_t plane = 0; plane < std::ssize(planes_.values); ++plane) {
      steps.push_back(loop::For("lane", lanes_, LoopKind::kVectorized, [&](const Expr& lane) {
        return Store(planes, {plane, lane}, At(planes_.values[plane], Index(row, x + lane, plane)));
      }));
    }
    const Stmt store = each([&](const Expr& vector, const Expr& lane) {
      const Exprs place = Unflatten(vector * lanes_ + lane, {lanes_, count()});
      return Store(output_.buffer(), Index(row, x + place[0], place[1]),
                   Load(planes, {place[1], place[0]}));
    });
    return Allocate(planes, loop::Seq({Seq(steps), store}));
  }

  const te::Tensor& output_;
  const Planes& planes_;
  int64_t lanes_;
};

}  // namespace

Stmt BuildInterleave(const te::Tensor& output, const CpuModel& cpu) {
  if (output.rank() < 3 || HasReduction(output)) return nullptr;
  const int64_t count = loop::AsInt(output->shape.back()).value_or(0);
  const int64_t lanes = cpu.Lanes(kFloat32);
  if (count < 2 || count > kMostPlanes || output->dtype.bytes() > kFloat32.bytes() ||
      loop::AsInt(output->shape.end()[-2]).value_or(lanes) < lanes)
    return nullptr;
  const std::optional<Planes> planes = Planes::Of(output);
  return planes ? InterleaveBuilder(output, *planes, lanes).Build() : nullptr;
}

}  // namespace tenon::backends
