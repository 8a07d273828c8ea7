#include <algorithm>
#include <utility>

#include "base/status.h"
#include "compiler/backends/cuda/kernels/row_product.h"
#include "compiler/backends/cuda/passes/passes.h"
#include "compiler/backends/gpu/passes/join.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"

namespace tenon::backends {
namespace {

using graph::Expr;
using graph::Exprs;
using graph::Role;
using ops::Built;

bool HasRowProduct(const Expr& node) {
  return HasOperator(node, [](const graph::Op& op) { return op.role == Role::kTransposedProduct; });
}

bool IsRowProduct(const graph::Primitive& kernel) {
  return RowProduct::Of(Kernel(kernel, "")).has_value();
}

}  // namespace

absl::StatusOr<Expr> TransposeRowWeights(const Expr& function, OwnsDevice owns) {
  const auto varying = VaryingNodes(PostOrder(function));
  return graph::Rewrite(function, [&](const Expr& original, Exprs operands) -> Built {
    TENON_ASSIGN_OR_RETURN(Expr call, WithOperands(original, std::move(operands)));
    if (!call->Calls(Role::kMatrixProduct) || call->op().fusion != graph::Fusion::kWindow ||
        !owns(call->device) || !varying.contains(original.get()) ||
        varying.contains(original->operands[1].get()) || TouchesOpenExtent(*call))
      return call;
    const Expr& weights = call->operands[1];
    const Shape& shape = call->shape();
    if (weights->rank() != 2 || !RowProduct::Takes(call->dtype(), weights->shape()[0]) ||
        std::count(shape.begin(), shape.end() - 1, 1) != call->rank() - 1)
      return call;
    const ops::Builder build(call->origin);
    return build("nn.dense", {call->operands[0], build.Transpose(weights, {1, 0})});
  });
}

absl::StatusOr<Expr> JoinRowProducts(const Expr& function, OwnsDevice owns) {
  const auto is_gate = [](const Expr& producer, const Exprs& users) {
    return HasRowProduct(producer) && users.size() == 1;
  };
  TENON_ASSIGN_OR_RETURN(const Expr gated,
                         JoinKernels(function, owns, {HasRowProduct, is_gate, IsRowProduct}));
  const auto makes_row = [](const Expr& producer, const Exprs& users) {
    return !HasRowProduct(producer) && std::ranges::all_of(users, HasRowProduct);
  };
  return JoinKernels(gated, owns, {HasRowProduct, makes_row, IsRowProduct});
}

}  // namespace tenon::backends
