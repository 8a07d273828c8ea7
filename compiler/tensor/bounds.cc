#include "compiler/tensor/bounds.h"

#include <algorithm>
#include <vector>

#include "compiler/loop/simplify.h"
#include "compiler/loop/walk.h"

namespace tenon::te {
namespace {

using loop::Expr;
using loop::Interval;
using loop::LinearForm;

// The indices `base + offset`, where `base` is fixed while the statement runs.
struct Span {
  Expr base;
  Interval offsets;
};

class SpanFinder {
 public:
  explicit SpanFinder(const loop::Stmt& statement) {
    loop::ForEachStmt(statement, [this](const loop::Stmt& node) {
      if (!node->variable) return;
      bound_inside_.push_back(node->variable);
      const std::optional<int64_t> extent = loop::AsInt(node->operands[0]);
      if (node->kind == loop::StmtKind::kFor && extent) {
        ranges_.Assume(node->variable, Interval{0, *extent - 1});
      }
    });
  }

  // What covers `index` and, if given, `earlier` too.
  std::optional<Span> Cover(const Expr& index, const std::optional<Span>& earlier) const {
    const LinearForm form = LinearForm::Of(index);
    LinearForm fixed;
    LinearForm varying{.constant = form.constant};
    for (const LinearForm::Term& term : form.terms) {
      (Varies(term.expr) ? varying : fixed).terms.push_back(term);
    }
    const std::optional<Interval> offsets = ranges_.RangeOf(ranges_.ToExpr(varying));
    if (!offsets) return std::nullopt;
    const Expr base = ranges_.ToExpr(fixed);
    if (!earlier) return Span{base, *offsets};
    if (!LinearForm::Of(base - earlier->base).terms.empty()) return std::nullopt;
    return Span{base,
                {std::min(offsets->min, earlier->offsets.min),
                 std::max(offsets->max, earlier->offsets.max)}};
  }

 private:
  // A load counts as varying: what it reads may be computed inside the statement.
  bool Varies(const Expr& term) const {
    return loop::Any(term, [this](const Expr& node) {
      return node->kind == loop::ExprKind::kLoad ||
             std::ranges::any_of(bound_inside_, [&](const Expr& bound) { return bound.Is(node); });
    });
  }

  loop::Exprs bound_inside_;
  loop::Simplifier ranges_;
};

}  // namespace

std::optional<Region> RegionRead(const loop::Stmt& statement, const loop::Buffer& buffer) {
  loop::Exprs loads;
  loop::ForEachExpr(statement, [&](const Expr& expr) {
    if (expr->kind == loop::ExprKind::kLoad && expr->buffer == buffer) loads.push_back(expr);
  });
  if (loads.empty()) return std::nullopt;

  const SpanFinder finder(statement);
  Region region{.start = loop::Exprs(buffer->shape.size(), 0), .extents = buffer->shape};
  for (size_t axis = 0; axis < buffer->shape.size(); ++axis) {
    std::optional<Span> span;
    for (const Expr& load : loads) {
      span = finder.Cover(load->operands[axis], span);
      if (!span) break;
    }
    if (!span) continue;
    const int64_t extent = span->offsets.max - span->offsets.min + 1;
    if (const auto whole = loop::AsInt(buffer->shape[axis]); whole && extent >= *whole) continue;
    region.start[axis] = span->base + span->offsets.min;
    region.extents[axis] = extent;
  }
  return region;
}

}  // namespace tenon::te
