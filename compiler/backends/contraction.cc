#include "compiler/backends/contraction.h"

#include "compiler/backends/tensor_facts.h"
#include "compiler/loop/walk.h"

namespace tenon::backends {
namespace {

using loop::Expr;

// A factor is a load, which may be cast to the type of the sums, and may be padded with zeros. One
// that is a product itself decodes its first load.
std::optional<Contraction::Operand> OperandOf(Expr factor) {
  Contraction::Operand operand;
  if (IsCall(factor, loop::Intrinsic::kIfThenElse) &&
      Equal(factor->operands[2], loop::Constant(factor->dtype, 0))) {
    operand.inside = factor->operands[0];
    factor = Expr(factor->operands[1]);
  }
  if (IsBinary(factor, loop::BinaryOp::kAdd) && loop::AsInt(factor->operands[1])) {
    operand.offset = loop::IntValue(factor->operands[1]);
    factor = Expr(factor->operands[0]);
  }
  if (IsBinary(factor, loop::BinaryOp::kMul)) {
    operand.decoded = factor;
    while (factor->kind != loop::ExprKind::kLoad && !factor->operands.empty())
      factor = Expr(factor->operands[0]);
  }
  operand.load = factor->kind == loop::ExprKind::kCast ? factor->operands[0] : factor;
  return operand.load->kind == loop::ExprKind::kLoad ? std::optional(operand) : std::nullopt;
}

DType DTypeOf(const Contraction::Operand& operand) {
  if (operand.decoded) return operand.decoded->dtype;
  if (operand.offset == 0) return operand.load->dtype;
  return operand.offset > 0 ? kUInt8 : kInt8;
}

}  // namespace

Expr AxisGroup::At(const Expr& expr, const Expr& position) const {
  return Substitute(expr, variables, Unflatten(position, extents));
}

std::optional<Contraction> Contraction::Recognize(const te::Tensor& tensor) {
  const auto& reduction = tensor.reduction();
  if (!reduction || !IsBinary(tensor.body(), loop::BinaryOp::kMul) ||
      loop::AsInt(Product(reduction->extents)) == 0)
    return std::nullopt;
  const Expr term = OverPlaceholders(tensor);
  const std::optional<Operand> left = OperandOf(term->operands[0]);
  const std::optional<Operand> right = OperandOf(term->operands[1]);
  if (!left || !right || Uses(left->load, tensor.axes().back())) return std::nullopt;

  Contraction contraction{.result = tensor,
                          .types = {DTypeOf(*left), DTypeOf(*right), tensor->dtype},
                          .left = *left,
                          .right = *right,
                          .depth = {reduction->axes, reduction->extents}};
  for (const Expr& axis : tensor.axes())
    contraction.axes.push_back({axis, Uses(left->load, axis), Uses(right->load, axis)});
  return contraction;
}

AxisGroup Contraction::Group(const loop::Exprs& shape,
                             absl::FunctionRef<bool(const Axis&)> is_chosen) const {
  AxisGroup group;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!is_chosen(axes[i])) continue;
    group.variables.push_back(axes[i].variable);
    group.extents.push_back(shape[i]);
  }
  return group;
}

}  // namespace tenon::backends
