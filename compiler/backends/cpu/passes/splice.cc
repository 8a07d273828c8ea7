#include "compiler/backends/cpu/passes/splice.h"

#include <unordered_map>
#include <utility>

#include "base/status.h"
#include "compiler/graph/walk.h"

namespace tenon::backends {

using graph::Expr;

Expr Splice::Pass(const Expr& argument) {
  arguments_.push_back(argument);
  return parameters_.emplace_back(
      MakeNode(graph::Variable{absl::StrCat("p", parameters_.size())}, {}, argument->type));
}

ops::Built Splice::Inline(const Expr& call, Argument argument) {
  const graph::Primitive& kernel = *call->operands[0]->As<graph::Primitive>();
  std::unordered_map<Expr, Expr> copies;
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    TENON_ASSIGN_OR_RETURN(copies[kernel.parameters[i]], argument(i, call->operands[i + 1]));
  }
  for (const Expr& node : PostOrder(kernel.body)) {
    if (copies.contains(node)) continue;
    graph::Exprs operands;
    for (const Expr& operand : node->operands) operands.push_back(copies.at(operand));
    TENON_ASSIGN_OR_RETURN(copies[node], WithOperands(node, std::move(operands)));
  }
  return copies.at(kernel.body);
}

ops::Built Splice::Inline(const Expr& call) {
  return Inline(call, [this](size_t, const Expr& argument) { return Pass(argument); });
}

ops::Built Splice::Finish(const ops::Built& body) && {
  TENON_RETURN_IF_ERROR(body.status());
  return graph::MakeKernelCall({std::move(parameters_), *body}, arguments_);
}

}  // namespace tenon::backends
