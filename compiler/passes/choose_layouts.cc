// Chooses how tensors lie in memory.
//
// A window operator becomes  to_nchw(op_nhwc(to_nhwc(x))),  and each operator after it that can
// work in either order is moved inside the to_nchw. The transposes between two windows then cancel,
// and only those at the ends of a network are left. Those on constants end up in `prepare`.

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/shapes.h"
#include "compiler/passes/passes.h"

namespace tenon::passes {
namespace {

using graph::Attributes;
using graph::Expr;
using graph::Exprs;
using graph::Ints;
using graph::Role;
using ops::Builder;
using ops::Built;

// Also where each NCHW axis goes in NHWC.
Ints ToNchwOrder() { return {0, 3, 1, 2}; }
Ints ToNhwcOrder() { return {0, 2, 3, 1}; }

bool IsChannelsLastInside(const Expr& expr) {
  return expr->Calls(Role::kPermute) && expr->attributes().List("axes") == ToNchwOrder();
}

// Unlike Builder::Transpose, always a transpose, so that the operators after it can see it.
Built ToNchw(const Builder& build, const Built& image) {
  return build("transpose", {image}, {{"axes", ToNchwOrder()}});
}

// `value` may have fewer than four axes, as an operand that is broadcast does.
Built ToNhwc(const Builder& build, const Expr& value) {
  if (value->rank() == 0) return value;
  if (value->rank() == 4) return build.Transpose(value, ToNhwcOrder());
  return build.Transpose(
      build("expand_dims", {value}, {{"axis", 0}, {"num_newaxis", 4 - value->rank()}}),
      ToNhwcOrder());
}

bool WorksInEitherOrder(const graph::Node& call) {
  return call.op().reorder != nullptr || call.op().fusion == graph::Fusion::kReduce ||
         call.op().fusion == graph::Fusion::kElementwise;
}

bool IsNchwConvolution(const graph::Node& call) {
  return call.Calls(Role::kConvolution) && call.attributes().Text("data_layout") == "NCHW";
}

bool IsNchwPool(const graph::Node& call) {
  return call.Calls(Role::kPool) && call.attributes().Text("layout") == "NCHW";
}

// `call` in channels-last order, if an operand is so already and its operator allows.
Built FollowOperands(const Builder& build, const Expr& call) {
  if (std::ranges::none_of(call->operands, IsChannelsLastInside) || call->rank() > 4 ||
      !WorksInEitherOrder(*call))
    return call;
  Attributes attributes = call->attributes();
  if (call->op().reorder != nullptr) {
    attributes = call->op().reorder(std::move(attributes), ToNhwcOrder());
  } else if (call->op().fusion == graph::Fusion::kReduce) {
    Ints axes = *ops::ReducedAxes(attributes, 4);
    if (axes.empty()) return call;
    for (int64_t& axis : axes) axis = ToNchwOrder()[axis];
    attributes = {{"axis", axes}, {"keepdims", true}};
  }
  std::vector<Built> operands(call->operands.begin(), call->operands.end());
  std::ranges::transform(DataOperands(*call), operands.begin(),
                         [&](const Expr& operand) { return ToNhwc(build, operand); });
  return build.WithUnitAxesOf(ToNchw(build, build(call->op().name, operands, attributes)),
                              call->shape());
}

Built LayOut(const Expr& call) {
  if (TouchesEmptyTensor(*call)) return call;
  const Builder build(call->origin);
  const Exprs& operands = call->operands;
  // A matmul would not check `units` against an open extent.
  if (call->Calls(Role::kTransposedProduct) &&
      (call->shape().back() != kOpenExtent || call->attributes().Int("units") == 0)) {
    return build("matmul", {operands[0], build.Transpose(operands[1], {1, 0})});
  }
  if (!call->Calls(Role::kConvolution) && !IsNchwPool(*call)) return FollowOperands(build, call);

  Attributes attributes = call->attributes();
  attributes.erase("out_layout");
  if (IsNchwPool(*call)) {
    attributes["layout"] = "NHWC";
    return ToNchw(build, build(call->op().name, {ToNhwc(build, operands[0])}, attributes));
  }
  if (!IsNchwConvolution(*call))
    return build(call->op().name, {operands[0], operands[1]}, attributes);
  attributes["data_layout"] = "NHWC";
  attributes["kernel_layout"] = "HWIO";
  return ToNchw(
      build,
      build(call->op().name,
            {ToNhwc(build, operands[0]), build.Transpose(operands[1], {2, 3, 1, 0})}, attributes));
}

}  // namespace

bool BecomesChannelsLast(const graph::Node& call, bool has_channels_last_operand) {
  if (!call.type.is_tensor() || call.rank() != 4) return false;
  return IsNchwConvolution(call) || IsNchwPool(call) ||
         (has_channels_last_operand && WorksInEitherOrder(call));
}

absl::StatusOr<graph::Expr> ChooseLayouts(const graph::Expr& function) {
  return graph::Rewrite(function, [](const Expr& original, Exprs operands) -> Built {
    TENON_ASSIGN_OR_RETURN(Expr expr, WithOperands(original, std::move(operands)));
    return expr->Is<graph::OpCall>() ? LayOut(expr) : expr;
  });
}

}  // namespace tenon::passes
