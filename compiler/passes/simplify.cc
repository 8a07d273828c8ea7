#include <algorithm>
#include <utility>

#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/shapes.h"
#include "compiler/passes/passes.h"

namespace tenon::passes {
namespace {

using graph::Expr;
using ops::Built;

Built SimplifySoftmax(const ops::Builder& build, const Expr& call) {
  const int64_t axis = *ops::NormalAxis(call->attributes().Int("axis"), call->rank());
  if (axis == call->rank() - 1) return call;
  graph::Ints swap = ops::AllAxes(call->rank());
  std::swap(swap[axis], swap.back());
  return build.Transpose(build(call->op().name, {build.Transpose(call->operands[0], swap)}), swap);
}

// Whether the call gives its first operand if it has that operand's type.
bool ChangesOnlyTheType(const graph::Node& call) {
  if (call.Calls("cast") || call.Calls("broadcast_to")) return true;
  if (call.Calls("nn.pad")) {
    return std::ranges::all_of(call.attributes().List("pad_width"),
                               [](int64_t width) { return width == 0; });
  }
  return call.Calls("concatenate") && !TouchesOpenExtent(call);
}

// Whether `value` is a float32 product that its own operator has rounded to a half, as
// ChooseLayouts does for a CPU. A cast that the program asks for has another origin.
bool IsRoundedProduct(const graph::Node& value) {
  if (!value.Calls("cast") || !value.dtype().is_half()) return false;
  const graph::Node* sums = value.operands[0].get();
  while (sums->Calls("reshape")) sums = sums->operands[0].get();
  return sums->Is<graph::OpCall>() && sums->op().fusion >= graph::Fusion::kWindow &&
         sums->dtype() == kFloat32 && ops::AreOneOperator(*sums, value);
}

Built SimplifyCall(const Expr& call) {
  const ops::Builder build(call->origin);
  const Expr& x = call->operands[0];
  const bool is_static = !HasOpenExtent(call->type);
  const bool keeps_type = x->type == call->type;
  if (call->Calls("reshape") && is_static) return build.Reshape(x, call->shape());
  if ((call->Calls("squeeze") || call->Calls("expand_dims")) && !TouchesOpenExtent(*call)) {
    return build.Reshape(x, call->shape());
  }
  if (call->Calls("transpose")) return build.Transpose(x, call->attributes().List("axes"));
  if (call->op().fusion == graph::Fusion::kRow) return SimplifySoftmax(build, call);
  if (keeps_type && ChangesOnlyTheType(*call)) return x;
  if (call->Calls("cast") && call->dtype() == kFloat32 && IsRoundedProduct(*x))
    return x->operands[0];
  if (keeps_type && call->Calls("power")) {
    const std::optional<double> exponent = graph::ScalarOf(call->operands[1]);
    if (exponent == 1) return x;
    if (exponent == 2) return build("multiply", {x, x});
    if (exponent == 3) return build("multiply", {build("multiply", {x, x}), x});
  }
  return call;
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
