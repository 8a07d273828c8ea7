#include <optional>
#include <unordered_set>
#include <utility>

#include "base/status.h"
#include "compiler/backends/cpu/passes/passes.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/quantization.h"

namespace tenon::backends {
namespace {

using graph::Expr;
using ops::Built;

Built InFloat32(const Expr& call) {
  const ops::Builder build(call->origin);
  graph::Attributes attributes = call->attributes();
  attributes.erase("out_dtype");
  const Built wide =
      build(call->op().name,
            {build.Cast(call->operands[0], kFloat32), build.Cast(call->operands[1], kFloat32)},
            attributes);
  return build.Cast(wide, call->dtype());
}

// The calls of quantize whose integers nothing sees before their zero point is subtracted.
std::unordered_set<const graph::Node*> HiddenIntegers(const Expr& function) {
  const graph::Exprs order = PostOrder(function);
  const graph::Users users = UsersOf(order);
  std::unordered_set<const graph::Node*> hidden;
  for (const Expr& node : order) {
    const auto centres = [&](const Expr& user) { return ops::QuantizationCentredBy(user) == node; };
    const auto leads_to_centring = [&](const Expr& cast) {
      return users.contains(cast) && std::ranges::all_of(users.at(cast), centres);
    };
    if (node->Calls(ops::kQuantize) && std::ranges::all_of(users.at(node), leads_to_centring))
      hidden.insert(node.get());
  }
  return hidden;
}

absl::StatusOr<Expr> WithSign(const Expr& function, DType dtype, OwnsDevice owns) {
  const auto hidden = HiddenIntegers(function);
  const auto changes = [&](const Expr& integers) {
    return hidden.contains(integers.get()) && owns(integers->device) &&
           integers->dtype() == (dtype.is_signed() ? kUInt8 : kInt8);
  };
  const auto moved = [&](DType own, const Expr& zero) {
    return ops::Scalar(own, graph::ScalarOf(zero).value_or(0) + (dtype.is_signed() ? -128 : 128));
  };
  return graph::Rewrite(function, [&](const Expr& original, graph::Exprs operands) -> Built {
    if (changes(original)) operands[1] = moved(dtype, operands[1]);
    if (changes(ops::QuantizationCentredBy(original))) operands[1] = moved(kInt32, operands[1]);
    return WithOperands(original, std::move(operands));
  });
}

}  // namespace

absl::StatusOr<Expr> LegalizeDTypes(const Expr& function, const CpuModel& cpu, OwnsDevice owns) {
  const bool takes_unsigned =
      FindMicroKernel(cpu.micro_kernels, {kUInt8, kInt8, kInt32}) != nullptr;
  TENON_ASSIGN_OR_RETURN(const Expr signed_right,
                         WithSign(function, takes_unsigned ? kUInt8 : kInt8, owns));
  return graph::Rewrite(signed_right, [&](const Expr& original, graph::Exprs operands) -> Built {
    TENON_ASSIGN_OR_RETURN(Expr call, WithOperands(original, std::move(operands)));
    const bool widens = call->Is<graph::OpCall>() && call->op().is_contraction() &&
                        owns(call->device) && call->dtype().is_half() && !TouchesEmptyTensor(*call);
    return widens ? InFloat32(call) : call;
  });
}

}  // namespace tenon::backends
