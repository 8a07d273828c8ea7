#include <map>
#include <string>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/walk.h"
#include "compiler/passes/passes.h"

namespace tenon::passes {

using graph::Expr;
using graph::Exprs;

absl::StatusOr<Expr> ShareConstants(const Expr& function) {
  const std::unordered_set<const graph::Node*> varying = VaryingNodes(PostOrder(function));
  std::map<std::tuple<std::string, Shape, std::string_view>, Expr> literals;
  std::map<std::pair<const graph::Op*, Exprs>, Exprs> calls;
  // What each literal stands for in a key. It stays itself as an operand, as an equal weight does.
  const auto key_of = [&](const Expr& operand) {
    const auto* literal = operand->As<graph::Literal>();
    if (literal == nullptr) return operand;
    const Tensor& value = literal->value;
    return literals.try_emplace({value.dtype().name(), value.shape(), value.bytes()}, operand)
        .first->second;
  };
  return graph::Rewrite(
      function, [&](const Expr& original, Exprs operands) -> absl::StatusOr<Expr> {
        if (!original->Is<graph::OpCall>() || varying.contains(original.get()))
          return WithOperands(original, std::move(operands));
        Exprs keys(operands.size());
        std::ranges::transform(operands, keys.begin(), key_of);
        Exprs& alike = calls[{&original->op(), std::move(keys)}];
        for (const Expr& call : alike) {
          if (call->attributes() == original->attributes()) return call;
        }
        TENON_ASSIGN_OR_RETURN(alike.emplace_back(), WithOperands(original, std::move(operands)));
        return alike.back();
      });
}

}  // namespace tenon::passes
