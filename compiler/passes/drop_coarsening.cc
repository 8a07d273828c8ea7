#include <utility>

#include "compiler/graph/op.h"
#include "compiler/graph/walk.h"
#include "compiler/passes/passes.h"

namespace tenon::passes {

absl::StatusOr<graph::Expr> DropCoarsening(const graph::Expr& function) {
  return graph::Rewrite(function, [](const graph::Expr& original, graph::Exprs operands) {
    return original->Calls(graph::Role::kCoarsen) ? operands[0]
                                                  : WithOperands(original, std::move(operands));
  });
}

}  // namespace tenon::passes
