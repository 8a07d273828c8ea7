#include <utility>

#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/shapes.h"
#include "compiler/passes/passes.h"

namespace tenon::passes {
namespace {

using graph::Expr;
using graph::Role;
using ops::Built;

Built SimplifySoftmax(const ops::Builder& build, const Expr& call) {
  const int64_t axis = *ops::NormalAxis(call->attributes().Int("axis"), call->rank());
  if (axis == call->rank() - 1) return call;
  graph::Ints swap = ops::AllAxes(call->rank());
  std::swap(swap[axis], swap.back());
  return build.Transpose(build(call->op().name, {build.Transpose(call->operands[0], swap)}), swap);
}

// Whether `value` is a float32 product that its own operator has rounded to a half, as
// Backend::Legalize leaves it. A cast that the program asks for has another origin.
bool IsRoundedProduct(const graph::Node& value) {
  if (!value.Calls(Role::kConvert) || !value.dtype().is_half()) return false;
  const graph::Node* sums = value.operands[0].get();
  while (sums->Calls(Role::kView)) sums = sums->operands[0].get();
  return sums->Is<graph::OpCall>() && sums->op().fusion >= graph::Fusion::kWindow &&
         sums->dtype() == kFloat32 && ops::AreOneOperator(*sums, value);
}

Built SimplifyCall(const Expr& call) {
  const graph::Op& op = call->op();
  if (op.fusion == graph::Fusion::kRow) return SimplifySoftmax(ops::Builder(call->origin), call);
  const Expr& x = call->operands[0];
  if (op.role == Role::kConvert && call->dtype() == kFloat32 && IsRoundedProduct(*x))
    return x->operands[0];
  return op.simplify != nullptr ? op.simplify(call) : call;
}

}  // namespace

absl::StatusOr<graph::Expr> Simplify(const graph::Expr& function) {
  return graph::Rewrite(function, [](const Expr& original, graph::Exprs operands) -> Built {
    TENON_ASSIGN_OR_RETURN(Expr expr, WithOperands(original, std::move(operands)));
    TENON_ASSIGN_OR_RETURN(expr, graph::Fold(expr));
    return expr->As<graph::OpCall>() != nullptr ? SimplifyCall(expr) : expr;
  });
}

}  // namespace tenon::passes
