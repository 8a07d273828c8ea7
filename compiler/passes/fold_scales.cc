// (conv(x, w) + b) * s + t  becomes  conv(x, w * s) + (b * s + t).
//
// The new arithmetic is all on constants, so it ends up in `prepare`.

#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"
#include "compiler/passes/passes.h"

namespace tenon::passes {
namespace {

using graph::Expr;
using graph::Exprs;
using graph::Role;
using ops::Built;

// A convolution with constant weights, plus an offset if that is not null.
struct Affine {
  Expr convolution;
  Expr offset;
};

class ScaleFolder {
 public:
  explicit ScaleFolder(const graph::Expr& function) {
    const Exprs order = PostOrder(function);
    varying_ = VaryingNodes(order);
    for (const Expr& node : order) {
      for (const Expr& operand : node->operands) ++uses_[operand.get()];
    }
  }

  Built operator()(const Expr& original, Exprs operands) {
    if (original->Calls(Role::kShift) || original->Calls(Role::kScale)) {
      for (const int side : {0, 1}) {
        const auto found = affine_.find(original->operands[side].get());
        if (found != affine_.end() && uses_[found->first] == 1 &&
            IsChannelConstant(original->operands[1 - side], found->second.convolution)) {
          return Absorb(original, found->second, operands[1 - side]);
        }
      }
    }
    TENON_ASSIGN_OR_RETURN(Expr expr, WithOperands(original, std::move(operands)));
    if (expr->Calls(Role::kConvolution) && expr->attributes().Text("data_layout") == "NCHW" &&
        !varying_.contains(original->operands[1].get())) {
      affine_[original.get()] = {expr, nullptr};
    }
    return expr;
  }

 private:
  bool IsChannelConstant(const Expr& value, const Expr& convolution) const {
    const int64_t channels = convolution->shape()[1];
    return !varying_.contains(value.get()) &&
           (value->shape() == Shape{channels, 1, 1} || value->shape() == Shape{1, channels, 1, 1});
  }

  Built Absorb(const Expr& call, Affine affine, const Expr& constant) {
    const ops::Builder build(call->origin);
    if (affine.offset != nullptr) {
      TENON_ASSIGN_OR_RETURN(affine.offset, build(call->op().name, {affine.offset, constant}));
    } else if (call->Calls(Role::kShift)) {
      affine.offset = constant;
    }
    if (call->Calls(Role::kScale)) {
      const Exprs operands = affine.convolution->operands;
      const Built scale = build.Reshape(constant, {operands[1]->shape()[0], 1, 1, 1});
      TENON_ASSIGN_OR_RETURN(const Expr weight, build("multiply", {operands[1], scale}));
      TENON_ASSIGN_OR_RETURN(affine.convolution,
                             WithOperands(affine.convolution, {operands[0], weight}));
    }
    affine_[call.get()] = affine;
    if (affine.offset == nullptr) return affine.convolution;
    return build("add", {affine.convolution, affine.offset});
  }

  // All are keyed by the nodes of the original graph.
  std::unordered_set<const graph::Node*> varying_;
  std::unordered_map<const graph::Node*, int> uses_;
  std::unordered_map<const graph::Node*, Affine> affine_;
};

}  // namespace

absl::StatusOr<graph::Expr> FoldScales(const graph::Expr& function) {
  ScaleFolder folder(function);
  return graph::Rewrite(function, [&](const Expr& original, Exprs operands) {
    return folder(original, std::move(operands));
  });
}

}  // namespace tenon::passes
