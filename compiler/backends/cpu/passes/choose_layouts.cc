// Chooses how tensors lie in memory.
//
// A window operator becomes  to_nchw(op_nhwc(to_nhwc(x))),  and each operator after it that can
// work in either order is moved inside the to_nchw. The transposes between two windows then cancel,
// and only those at the ends of a network are left. Those on constants end up in `prepare`.

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/shapes.h"
#include "compiler/ops/window.h"
#include "compiler/ops/winograd.h"
#include "compiler/passes/passes.h"
#include "compiler/backends/cpu/passes/winograd.h"

namespace tenon::passes {
namespace {

using graph::Attributes;
using graph::Expr;
using graph::Exprs;
using graph::Ints;
using ops::Builder;
using ops::Built;

// Also where each NCHW axis goes in NHWC.
Ints ToNchwOrder() { return {0, 3, 1, 2}; }
Ints ToNhwcOrder() { return {0, 2, 3, 1}; }

bool IsChannelsLastInside(const Expr& expr) {
  return expr->Calls("transpose") && expr->attributes().List("axes") == ToNchwOrder();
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
  return call.Calls("concatenate") || call.Calls("nn.pad") ||
         call.op().fusion == graph::Fusion::kReduce ||
         call.op().fusion == graph::Fusion::kElementwise;
}

bool IsNchwPool(const graph::Node& call) {
  return call.attributes().contains("pool_size") && call.attributes().Text("layout") == "NCHW";
}

// `call` in channels-last order, if an operand is so already and its operator allows.
Built FollowOperands(const Builder& build, const Expr& call) {
  if (std::ranges::none_of(call->operands, IsChannelsLastInside) || call->rank() > 4 ||
      !WorksInEitherOrder(*call))
    return call;
  const bool is_open = HasOpenExtent(call->type);
  if (is_open && call->rank() < 4) return call;
  Attributes attributes = call->attributes();
  if (call->Calls("concatenate")) {
    attributes["axis"] = ToNchwOrder()[*ops::NormalAxis(attributes.Int("axis"), 4)];
  } else if (call->Calls("nn.pad")) {
    const Ints& w = call->attributes().List("pad_width");
    attributes["pad_width"] = Ints{w[0], w[1], w[4], w[5], w[6], w[7], w[2], w[3]};
  } else if (call->op().fusion == graph::Fusion::kReduce) {
    Ints axes = *ops::ReducedAxes(attributes, 4);
    if (axes.empty()) return call;
    for (int64_t& axis : axes) axis = ToNchwOrder()[axis];
    attributes = {{"axis", axes}, {"keepdims", true}};
  }
  std::vector<Built> operands;
  for (const Expr& operand : call->operands) operands.push_back(ToNhwc(build, operand));
  const Built image = ToNchw(build, build(call->op().name, operands, attributes));
  return is_open ? image : build.Reshape(image, call->shape());
}

// Only the rows of a micro-kernel may be open. A product without one is vectorised along its
// columns, like any other reduction.
bool HasMicroKernel(const Expr& left, const Expr& right) {
  return left->shape().back() != kOpenExtent && !HasOpenExtent(right->type);
}

class LayoutChooser {
 public:
  LayoutChooser(const CpuModel& cpu, bool is_for_gpu, bool has_fixed_weights)
      : cpu_(cpu), is_for_gpu_(is_for_gpu), has_fixed_weights_(has_fixed_weights) {}

  Built Choose(const Expr& call) const {
    const Builder build(call->origin);
    const auto is_empty = [](const Expr& expr) { return std::ranges::count(expr->shape(), 0) > 0; };
    if (is_empty(call) || std::ranges::any_of(call->operands, is_empty)) return call;

    const bool multiplies =
        call->Calls("matmul") || call->Calls("nn.dense") || call->Calls("nn.conv2d");
    if (multiplies && call->dtype().is_half() && !is_for_gpu_) return InFloat32(build, call);
    if (call->Calls("matmul")) return Product(build, call, call->operands[1]);
    // A matmul would not check `units` against an open extent.
    if (call->Calls("nn.dense") &&
        (call->shape().back() != kOpenExtent || call->attributes().Int("units") == 0)) {
      return Product(build, call, build.Transpose(call->operands[1], {1, 0}));
    }
    if (call->Calls("nn.conv2d")) {
      const Exprs& operands = call->operands;
      if (call->attributes().Text("data_layout") == "NHWC") {
        return Convolution(build, call, operands[0], operands[1]);
      }
      return ToNchw(build, Convolution(build, call, ToNhwc(build, operands[0]),
                                       build.Transpose(operands[1], {2, 3, 1, 0})));
    }
    if (IsNchwPool(*call)) {
      Attributes attributes = call->attributes();
      attributes["layout"] = "NHWC";
      attributes.erase("out_layout");
      return ToNchw(build, build(call->op().name, {ToNhwc(build, call->operands[0])}, attributes));
    }
    return FollowOperands(build, call);
  }

 private:
  // A CPU's micro-kernel has no 16-bit arithmetic.
  Built InFloat32(const Builder& build, const Expr& call) const {
    const auto cast = [&](const Built& value, DType dtype) -> Built {
      TENON_ASSIGN_OR_RETURN(const Expr result, build.Cast(value, dtype));
      return result->Is<graph::OpCall>() ? FollowOperands(build, result) : result;
    };
    Attributes attributes = call->attributes();
    attributes.erase("out_dtype");
    TENON_ASSIGN_OR_RETURN(
        const Expr wide,
        build(call->op().name,
              {cast(call->operands[0], kFloat32), cast(call->operands[1], kFloat32)}, attributes));
    return cast(wide->Is<graph::OpCall>() ? Choose(wide) : wide, call->dtype());
  }

  Built Panels(const Builder& build, const Built& matrices, DType dtype) const {
    return build("packed.panels", {matrices}, {{"width", cpu_.Tile(dtype).columns}});
  }

  Built Product(const Builder& build, const Expr& call, const Built& right) const {
    if (is_for_gpu_ || !HasMicroKernel(call->operands[0], call->operands[1]))
      return build("matmul", {call->operands[0], right});
    return build("packed.matmul", {call->operands[0], Panels(build, right, call->dtype())},
                 {{"columns", call->shape().back()}});
  }

  // `call` over NHWC data and HWIO weights.
  Built Convolution(const Builder& build, const Expr& call, const Built& data,
                    const Built& weight) const {
    TENON_RETURN_IF_ERROR(data.status());
    TENON_RETURN_IF_ERROR(weight.status());
    const Shape hwio = (*weight)->shape();
    Attributes attributes = call->attributes();
    const int64_t groups = attributes.Int("groups");
    const int64_t columns = hwio[3] / groups;

    // A depthwise convolution has no matrix product in it. It vectorises across its channels.
    if (is_for_gpu_ || (groups > 1 && hwio[2] == 1) || !HasMicroKernel(*data, *weight)) {
      attributes.erase("out_layout");
      attributes["data_layout"] = "NHWC";
      attributes["kernel_layout"] = "HWIO";
      return build("nn.conv2d", {data, weight}, attributes);
    }

    const Ints p = ops::PaddingOf(attributes);
    if (const int64_t side = WinogradSide((*data)->type.tensor, hwio, attributes, cpu_);
        side > 0 && has_fixed_weights_) {
      const Built taps = build.Reshape(weight, {hwio[0] * hwio[1], hwio[2], columns});
      TENON_ASSIGN_OR_RETURN(const Expr panels, Panels(build, taps, call->dtype()));
      // OIHW is how models store weights, so the plain ones stay in their file and need no copy.
      return build(ops::kWinogradConv,
                   {data, WinogradWeights(build, panels, side),
                    build.Transpose(weight, {3, 2, 0, 1}), WinogradGains(build, panels)},
                   {{"side", side}, {"padding", p}, {"columns", columns}});
    }
    const Built padded = build("nn.pad", {data, ops::Scalar(call->dtype(), 0)},
                               {{"pad_width", Ints{0, 0, p[0], p[2], p[1], p[3], 0, 0}}});
    const Built matrices = build.Transpose(
        build.Reshape(weight, {hwio[0] * hwio[1] * hwio[2], groups, columns}), {1, 0, 2});
    TENON_ASSIGN_OR_RETURN(const Expr result,
                           build("packed.conv2d", {padded, Panels(build, matrices, call->dtype())},
                                 {{"strides", attributes.List("strides")},
                                  {"dilation", attributes.List("dilation")},
                                  {"size", Ints{hwio[0], hwio[1]}},
                                  {"columns", columns}}));
    return groups == 1 ? result
                       : build("reshape", {result}, {{"newshape", Ints{0, 0, 0, hwio[3]}}});
  }

  const CpuModel& cpu_;
  const bool is_for_gpu_;         // Its kernels read operands as they are.
  const bool has_fixed_weights_;  // So that work on them is done once, at load.
};

}  // namespace

bool BecomesChannelsLast(const graph::Node& call, bool has_such_operand) {
  if (!call.type.is_tensor() || call.rank() != 4) return false;
  if (call.Calls("nn.conv2d")) return call.attributes().Text("data_layout") == "NCHW";
  return IsNchwPool(call) || (has_such_operand && WorksInEitherOrder(call));
}

absl::StatusOr<graph::Expr> ChooseLayouts(const graph::Expr& function, const CpuModel& cpu,
                                          const std::set<graph::DeviceIndex>& gpus) {
  const auto varying = VaryingNodes(PostOrder(function));
  return graph::Rewrite(function, [&](const Expr& original, Exprs operands) -> Built {
    TENON_ASSIGN_OR_RETURN(Expr expr, WithOperands(original, std::move(operands)));
    if (!expr->Is<graph::OpCall>()) return expr;
    const bool has_fixed_weights =
        original->Calls("nn.conv2d") && !varying.contains(original->operands[1].get());
    return LayoutChooser(cpu, gpus.contains(original->device), has_fixed_weights).Choose(expr);
  });
}

}  // namespace tenon::passes
