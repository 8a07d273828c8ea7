#include <utility>

#include "base/status.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"
#include "compiler/passes/passes.h"

namespace tenon::passes {

absl::StatusOr<graph::Function> Widen(const graph::Function& function) {
  return graph::Rewrite(
      function, [](const graph::Expr& original, graph::Exprs operands) -> ops::Built {
        TENON_ASSIGN_OR_RETURN(graph::Expr expr, WithOperands(original, std::move(operands)));
        // With wide operands, only a parameter, a constant or a cast can still be narrow.
        if (expr->type.kind != graph::Type::Kind::kTensor || !expr->dtype().is_float()) return expr;
        return ops::Builder(expr->origin).Cast(expr, kFloat64);
      });
}

}  // namespace tenon::passes
