#include <optional>
#include <unordered_map>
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

Built InFloat32(const Expr& call, absl::FunctionRef<Built(const Expr& operand)> widen) {
  const ops::Builder build(call->origin);
  graph::Attributes attributes = call->attributes();
  attributes.erase("out_dtype");
  const Built wide =
      build(call->op().name, {widen(call->operands[0]), widen(call->operands[1])}, attributes);
  return build.Cast(wide, call->dtype());
}

// The tensors of halves that the function returns as float32, each with that cast. A product that
// shares the cast reads the same numbers as it would if they were not returned: with two casts, the
// halves would be stored, and so rounded.
std::unordered_map<Expr, Expr> ReturnedAsFloat32(const Expr& function) {
  const Expr& body = function->body();
  std::unordered_map<Expr, Expr> casts;
  for (const Expr& result : body->Is<graph::Tuple>() ? body->operands : graph::Exprs()) {
    if (result->Calls(graph::Role::kConvert) && result->dtype() == kFloat32 &&
        result->operands[0]->dtype().is_half())
      casts.emplace(result->operands[0], result);
  }
  return casts;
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
  const std::unordered_map<Expr, Expr> returned = ReturnedAsFloat32(signed_right);
  std::unordered_map<Expr, Expr> shared;  // The same, after the rewrite.
  return graph::Rewrite(signed_right, [&](const Expr& original, graph::Exprs operands) -> Built {
    const auto widen = [&](const Expr& operand) {
      return shared.contains(operand) ? shared.at(operand)
                                      : ops::Builder(original->origin).Cast(operand, kFloat32);
    };
    if (original->Calls(graph::Role::kConvert) && original->dtype() == kFloat32 &&
        shared.contains(operands[0]))
      return shared.at(operands[0]);
    TENON_ASSIGN_OR_RETURN(Expr call, WithOperands(original, std::move(operands)));
    if (call->Is<graph::OpCall>() && call->op().is_contraction() && owns(call->device) &&
        call->dtype().is_half() && !TouchesEmptyTensor(*call)) {
      TENON_ASSIGN_OR_RETURN(call, InFloat32(call, widen));
    }
    if (returned.contains(original) && owns(call->device) &&
        returned.at(original)->device == call->device) {
      TENON_ASSIGN_OR_RETURN(shared[call], WithOperands(returned.at(original), {call}));
    }
    return call;
  });
}

}  // namespace tenon::backends
