#include "compiler/graph/constants.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/own_loops.h"
#include "compiler/tensor/evaluate.h"

namespace tenon::graph {
namespace {

absl::StatusOr<Expr> FoldLoops(const Expr& call) {
  std::vector<te::Exprs> arguments;
  for (const Expr& operand : call->operands) {
    const auto* literal = operand->As<Literal>();
    if (literal == nullptr) return call;
    te::Exprs& elements = arguments.emplace_back(literal->value.element_count());
    for (int64_t i = 0; i < std::ssize(elements); ++i)
      elements[i] = te::ElementOf(literal->value, i);
  }
  const absl::StatusOr<te::Exprs> elements = RunLoops(call, arguments);
  if (absl::IsOutOfRange(elements.status())) return call->origin.Blame(elements.status());
  const auto is_constant = [](const te::Expr& element) { return element->operands.empty(); };
  if (!elements.ok() || !std::ranges::all_of(*elements, is_constant)) return call;
  Tensor value(call->type.tensor);
  for (int64_t i = 0; i < std::ssize(*elements); ++i) te::SetElement(value, i, (*elements)[i]);
  return MakeLiteral(std::move(value));
}

}  // namespace

absl::StatusOr<Expr> ImportConstant(TensorType type, std::string_view bytes,
                                    const BlobFolder& blobs) {
  // A matrix of bytes is a quantised weight, which folding would turn into floats.
  const bool is_weight = type.dtype.is_float() ||
                         (type.dtype.is_integer() && type.dtype.bits == 8 && type.shape.size() > 1);
  if (type.element_count() <= (is_weight ? 1 : kMaxLiteralElements)) {
    return MakeLiteral(Tensor(std::move(type), std::string(bytes)));
  }
  TENON_ASSIGN_OR_RETURN(BlobId blob, blobs.Write(bytes));
  return MakeWeight(std::move(type), std::move(blob));
}

absl::StatusOr<Expr> Fold(const Expr& expr) {
  if (!expr->Is<OpCall>() || expr->op().expand || TouchesOpenExtent(*expr)) return expr;
  const int64_t count = expr->type.tensor.element_count();
  if (count == 0) return MakeLiteral(Tensor(expr->type.tensor));
  if (count > kMaxLiteralElements) return expr;
  if (expr->op().loops) return FoldLoops(expr);
  if (expr->op().fusion >= Fusion::kWindow) return expr;
  te::Tensors placeholders;
  std::vector<const Tensor*> values;
  for (const Expr& operand : expr->operands) {
    const auto* literal = operand->As<Literal>();
    if (literal == nullptr) return expr;
    placeholders.push_back(
        te::Placeholder("literal", operand->dtype(), te::ToExprs(operand->shape())));
    values.push_back(&literal->value);
  }
  absl::StatusOr<Tensor> value = te::Evaluate(
      ComputeOf(expr, placeholders, te::ToExprs(expr->shape()), 0), placeholders, values);
  if (absl::IsUnimplemented(value.status())) return expr;
  if (!value.ok()) return expr->origin.Blame(value.status());
  return MakeLiteral(*std::move(value));
}

std::optional<double> ScalarOf(const Expr& expr) {
  const auto* literal = expr->As<Literal>();
  if (literal == nullptr || literal->value.element_count() != 1) return std::nullopt;
  return literal->value.GetDouble(0);
}

bool IsPure(const Node& node) {
  return node.Is<Variable>() || node.is_constant() || node.Is<OpCall>() || node.Is<Tuple>() ||
         node.Is<Projection>();
}

std::unordered_set<const Node*> VaryingNodes(const Exprs& post_order) {
  std::unordered_set<const Node*> varying;
  for (const Expr& node : post_order) {
    const bool may_be_fixed =
        node->is_constant() || node->Is<OpCall>() || node->Is<Primitive>() || IsKernelCall(*node);
    if (!may_be_fixed || std::ranges::any_of(node->operands, [&](const Expr& operand) {
          return varying.contains(operand.get());
        })) {
      varying.insert(node.get());
    }
  }
  return varying;
}

}  // namespace tenon::graph
