#include "compiler/onnx/evaluate.h"

#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op.h"
#include "compiler/graph/walk.h"

namespace tenon::onnx_import {

using graph::Expr;

absl::StatusOr<Tensor> ShapeEvaluator::Evaluate(const Expr& expr) {
  if (const auto* literal = expr->As<graph::Literal>()) return literal->value;
  used_.clear();
  TENON_ASSIGN_OR_RETURN(const Expr folded,
                         graph::Rewrite(expr, [this](const Expr& original, graph::Exprs operands) {
                           return Fold(original, std::move(operands));
                         }));
  const auto* literal = folded->As<graph::Literal>();
  if (literal == nullptr)
    return Unsupported("a setting depends on the result of a product or a window");
  bound_.merge(used_);
  return literal->value;
}

ops::Built ShapeEvaluator::Fold(const Expr& original, graph::Exprs operands) {
  if (!original->type.is_tensor() || HasOpenExtent(original->type) || !IsPure(*original)) {
    return Unsupported("a setting depends on a branch, a loop or an open extent");
  }
  if (original->type.tensor.element_count() > graph::kMaxLiteralElements) {
    return Unsupported("a setting depends on the values of a large tensor, ",
                       original->type.tensor);
  }
  if (const auto* weight = original->As<graph::Weight>()) {
    TENON_ASSIGN_OR_RETURN(const MappedFile file, blobs_.Read(weight->blob));
    return graph::MakeLiteral(Tensor(original->type.tensor, std::string(file.bytes())));
  }
  if (const auto* variable = original->As<graph::Variable>()) {
    const auto input = inputs_.find(original);
    if (input == inputs_.end())
      return Unsupported("a setting changes with the turns of a loop whose count is not known");
    const std::optional<Tensor>& given = input->second;
    if (!given) {
      return ForWantOfInputs(Unsupported("a setting depends on the values of the input \"",
                                         variable->name,
                                         "\"; if those are a few numbers, give them with --input"));
    }
    used_.emplace(variable->name, *given);
    return graph::MakeLiteral(*given);
  }
  TENON_ASSIGN_OR_RETURN(const Expr call, WithOperands(original, std::move(operands)));
  return graph::Fold(call);
}

}  // namespace tenon::onnx_import
