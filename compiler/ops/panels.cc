#include "compiler/ops/panels.h"

namespace tenon::ops {

using loop::Expr;

std::vector<graph::AttributeSpec> PanelLayout::WithGroupAttributes(
    std::vector<graph::AttributeSpec> own) {
  own.insert(own.end(), {{"group", 0, true}, {"offset", 0}});
  return own;
}

PanelLayout::PanelLayout(const graph::Attributes& attributes, const loop::Exprs& panels)
    : is_grouped(IsGrouped(attributes)),
      group(is_grouped ? attributes.Int("group") : 1),
      offset(is_grouped ? attributes.Int("offset") : 0),
      width(FloorDiv(panels.back(), group)) {}

DType PanelLayout::SumsOf(DType operand) const {
  if (!is_grouped) return operand;
  return operand.is_float() ? kFloat32 : kInt32;
}

loop::Exprs PanelLayout::Index(const Expr& segment, const Expr& run, const Expr& step,
                               const Expr& column) const {
  const Expr panel = FloorDiv(column, width);
  if (!is_grouped) return {panel, segment * run + step, FloorMod(column, width)};
  if (loop::AsInt(run) == group) return {panel, segment, FloorMod(column, width) * group + step};
  return {panel, segment * CeilDiv(run, group) + FloorDiv(step, group),
          FloorMod(column, width) * group + FloorMod(step, group)};
}

Expr PanelLayout::Term(const Expr& left, const Expr& right) const {
  const DType sums = SumsOf(left->dtype);
  const Expr wide = Cast(sums, left);
  return (offset == 0 ? wide : wide + loop::IntConstant(sums, offset)) * Cast(sums, right);
}

}  // namespace tenon::ops
