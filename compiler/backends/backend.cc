#include "compiler/backends/backend.h"

#include "base/status.h"
#include "compiler/backends/kernel.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"

namespace tenon::backends {
namespace {

using graph::Expr;

ops::Built InFloat32(const Expr& call) {
  const ops::Builder build(call->origin);
  graph::Attributes attributes = call->attributes();
  attributes.erase("out_dtype");
  const ops::Built wide =
      build(call->op().name,
            {build.Cast(call->operands[0], kFloat32), build.Cast(call->operands[1], kFloat32)},
            attributes);
  return build.Cast(wide, call->dtype());
}

}  // namespace

absl::StatusOr<Expr> Backend::Legalize(const Expr& function, OwnsDevice owns) const {
  return graph::Rewrite(function, [&](const Expr& original, graph::Exprs operands) -> ops::Built {
    TENON_ASSIGN_OR_RETURN(Expr call, WithOperands(original, std::move(operands)));
    if (!call->Is<graph::OpCall>() || !call->op().is_contraction() || !owns(call->device) ||
        !call->dtype().is_half() || TouchesEmptyTensor(*call))
      return call;
    const ContractionTypes types = ContractionTypes::Of(call->dtype());
    return FindMicroKernel(capabilities_.micro_kernels, types) != nullptr ? call : InFloat32(call);
  });
}

absl::StatusOr<Expr> Backend::Pack(const Expr& function, OwnsDevice /*owns*/) const {
  return function;
}

absl::StatusOr<Expr> Backend::Chain(const Expr& function, OwnsDevice /*owns*/) const {
  return function;
}

loop::Work Backend::WorkOf(const graph::Primitive& primitive) const {
  return Kernel(primitive, "").CountWork();
}

std::string Backend::SourceOf(std::span<const std::string_view> /*objects*/) const { return ""; }

}  // namespace tenon::backends
