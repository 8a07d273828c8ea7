#include "compiler/ops/panels.h"

namespace tenon::ops {

using loop::Expr;

std::vector<graph::AttributeSpec> PanelLayout::WithByteAttributes(
    std::vector<graph::AttributeSpec> own) {
  own.insert(own.end(), {{"group", 0, true}, {"offset", 0}});
  return own;
}

PanelLayout::PanelLayout(const graph::Attributes& attributes, const loop::Exprs& panels)
    : group(attributes.contains("group") ? attributes.Int("group") : 1),
      offset(group > 1 ? attributes.Int("offset") : 0),
      width(FloorDiv(panels.back(), group)) {}

loop::Exprs PanelLayout::Index(const Expr& segment, const Expr& run, const Expr& step,
                               const Expr& column) const {
  const Expr panel = FloorDiv(column, width);
  if (group == 1) return {panel, segment * run + step, FloorMod(column, width)};
  return {panel, segment * CeilDiv(run, group) + FloorDiv(step, group),
          FloorMod(column, width) * group + FloorMod(step, group)};
}

Expr PanelLayout::Term(const Expr& left, const Expr& right) const {
  if (group == 1) return left * Cast(left->dtype, right);
  const Expr wide = Cast(kInt32, left);
  return (offset == 0 ? wide : wide + loop::IntConstant(kInt32, offset)) * Cast(kInt32, right);
}

}  // namespace tenon::ops
