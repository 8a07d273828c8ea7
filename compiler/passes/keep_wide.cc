// A kept call becomes  cast(op(cast(x, float32)), half),  and the two casts between one and the
// next cancel.

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/status.h"
#include "compiler/graph/op.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"
#include "compiler/passes/passes.h"

namespace tenon::passes {

using graph::Expr;

absl::StatusOr<Expr> KeepWide(const Expr& function, IsKept is_kept) {
  const auto is_half = [](const Expr& x) { return x->type.is_tensor() && x->dtype().is_half(); };
  std::unordered_map<Expr, Expr> wide_of;  // For each cast back to 16 bits, its operand.
  return graph::Rewrite(function, [&](const Expr& original, graph::Exprs operands) -> ops::Built {
    if (!original->Is<graph::OpCall>() || !is_kept(*original) ||
        (!is_half(original) && std::ranges::none_of(operands, is_half)))
      return WithOperands(original, std::move(operands));
    const ops::Builder build(original->origin);
    std::vector<ops::Built> arguments(operands.begin(), operands.end());
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!is_half(operands[i])) continue;
      arguments[i] = wide_of.contains(operands[i]) ? wide_of.at(operands[i])
                                                   : build.Cast(operands[i], kFloat32);
    }
    graph::Attributes attributes = original->attributes();
    if (is_half(original)) attributes.erase("out_dtype");
    TENON_ASSIGN_OR_RETURN(Expr wide, original->Calls(graph::Role::kConvert) && is_half(original)
                                          ? build.Cast(arguments[0], kFloat32)
                                          : build(original->op().name, arguments, attributes));
    if (!is_half(original) || is_half(wide)) return wide;
    // Not Builder::Cast, which would give a kept cast's own operand back.
    TENON_ASSIGN_OR_RETURN(Expr half, build("cast", {wide}, {{"dtype", original->dtype().name()}}));
    wide_of[half] = wide;
    return half;
  });
}

}  // namespace tenon::passes
