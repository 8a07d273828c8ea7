#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/quantization.h"
#include "compiler/passes/passes.h"

namespace tenon::passes {
namespace {

using graph::Expr;
using graph::Role;
using ops::Built;

// The call of quantize in  float32(int32(quantize(x, zero)) - zero),  or null.
Expr QuantizationUndoneBy(const Expr& call) {
  if (!call->Calls(Role::kConvert) || call->dtype() != kFloat32) return nullptr;
  const Expr integers = ops::QuantizationCentredBy(call->operands[0]);
  return integers != nullptr && integers->operands[0]->type == call->type ? integers : nullptr;
}

Built RoundAsFloats(const Expr& quantize, const graph::Origin& origin) {
  const ops::Builder build(origin);
  const auto limit = [&](const loop::Expr& integer) {
    const double zero = graph::ScalarOf(quantize->operands[1]).value_or(0);
    return ops::Scalar(kFloat32, static_cast<double>(loop::IntValue(integer)) - zero);
  };
  const Expr low = limit(loop::Lowest(quantize->dtype()));
  const Expr& x = quantize->operands[0];
  const Built clamped = build("minimum", {build("where", {build("less", {low, x}), x, low}),
                                          limit(loop::Highest(quantize->dtype()))});
  // Unlike round, this gives no negative zero.
  const Expr shifter = ops::Scalar(kFloat32, ops::kRoundingShifter);
  return build("subtract", {build("add", {clamped, shifter}), shifter});
}

}  // namespace

absl::StatusOr<Expr> FoldRequantization(const Expr& function) {
  const graph::Exprs order = PostOrder(function);
  std::unordered_map<const graph::Node*, int> uses;
  for (const Expr& node : order) {
    for (const Expr& operand : node->operands) ++uses[operand.get()];
  }
  std::unordered_set<Expr> folded;
  for (const Expr& node : order) {
    // Integers that have another reader are stored anyway, and are smaller than the floats.
    const Expr integers = QuantizationUndoneBy(node);
    if (integers != nullptr && uses[integers.get()] == 1) folded.insert(node);
    // So is one side of a sum of two layers, since a kernel has only one product.
    const auto is_folded = [&](const Expr& term) {
      return term->Calls(Role::kScale) && folded.contains(term->operands[0]);
    };
    if (node->Calls(Role::kShift) && std::ranges::all_of(node->operands, is_folded))
      folded.erase(node->operands[0]->operands[0]);
  }
  return graph::Rewrite(function, [&](const Expr& original, graph::Exprs operands) -> Built {
    TENON_ASSIGN_OR_RETURN(Expr call, WithOperands(original, std::move(operands)));
    if (!folded.contains(original)) return call;
    return RoundAsFloats(QuantizationUndoneBy(call), call->origin);
  });
}

}  // namespace tenon::passes
