#include <algorithm>
#include <bit>
#include <optional>
#include <ranges>
#include <utility>

#include "base/status.h"
#include "compiler/backends/cpu/passes/pack_codes.h"
#include "compiler/backends/cpu/passes/passes.h"
#include "compiler/backends/cpu/passes/winograd.h"
#include "compiler/backends/pack_bytes.h"
#include "compiler/backends/pack_groups.h"
#include "compiler/backends/quantized.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/window.h"

namespace tenon::backends {
namespace {

using graph::Expr;
using graph::Ints;
using graph::Role;
using ops::Built;

// Null if the call stays as it is, to be vectorised along its columns like any other reduction.
const MicroKernel* MicroKernelFor(const Expr& call, const CpuModel& cpu) {
  const Expr& right = call->operands[1];
  if (TouchesEmptyTensor(*call)) return nullptr;
  if (call->Calls(Role::kConvolution) &&
      (call->operands[0]->shape().back() == kOpenExtent || HasOpenExtent(right->type)))
    return nullptr;
  // A depthwise convolution has no matrix product in it.
  if (call->Calls(Role::kConvolution) && call->attributes().Int("groups") > 1 &&
      right->shape()[2] == 1)
    return nullptr;
  const MicroKernel* kernel =
      FindMicroKernel(cpu.micro_kernels, ContractionTypes::Of(call->dtype()));
  return kernel != nullptr && kernel->packing == Packing::kPanels ? kernel : nullptr;
}

Built Panels(const ops::Builder& build, const Built& matrices, const MicroKernel& kernel) {
  return build("packed.panels", {matrices}, {{"width", kernel.tile.columns}});
}

// The kernel, with panels no wider than the call's columns need.
MicroKernel Narrowed(MicroKernel kernel, const Expr& call, const CpuModel& cpu) {
  int64_t columns = call->shape().back();
  if (columns == kOpenExtent) return kernel;
  if (call->Calls(Role::kConvolution)) columns /= call->attributes().Int("groups");
  kernel.tile.columns = cpu.PanelWidth(kernel.types.sums, columns);
  return kernel;
}

// The extent of a matrix's last axis, as an argument. Whatever gives it must be stored, so it is
// taken from before the operators that may fuse into the packing.
Built ColumnsOf(const ops::Builder& build, Expr source) {
  const graph::Extent columns = source->extents().back();
  const auto axis_in = [&](const Expr& tensor) {
    const graph::Extents extents = tensor->extents();
    return std::ranges::find(extents, columns) - extents.begin();
  };
  const auto has_it = [&](const Expr& tensor) { return axis_in(tensor) < tensor->rank(); };
  while (source->Is<graph::OpCall>() && source->op().fusion <= graph::Fusion::kInjective) {
    if (source->Calls(Role::kExtent)) return source;
    // The last, since that may be an extent already.
    const auto operands = std::views::reverse(source->operands);
    const auto earlier = std::ranges::find_if(operands, has_it);
    if (earlier == operands.end()) break;
    source = Expr(*earlier);
  }
  return build("extent", {source}, {{"axes", Ints{axis_in(source)}}});
}

Built PackProduct(const Expr& call, const Built& right, const MicroKernel& kernel) {
  const ops::Builder build(call->origin);
  const Built panels = Panels(build, right, kernel);
  const int64_t columns = call->shape().back();
  if (columns != kOpenExtent)
    return build("packed.matmul", {call->operands[0], panels}, {{"columns", columns}});
  return build("packed_open.matmul",
               {call->operands[0], panels, ColumnsOf(build, call->operands[1])});
}

Built PackRecurrence(const Expr& call, const CpuModel& cpu) {
  if (HasOpenExtent(call->operands[1]->type)) return call;
  const ops::Builder build(call->origin);
  const DType sums = ContractionTypes::Of(call->dtype()).sums;
  const MicroKernel& kernel = *FindMicroKernel(cpu.micro_kernels, ContractionTypes::Of(sums));
  std::vector<Built> operands(call->operands.begin(), call->operands.end());
  operands[1] = Panels(build, operands[1], kernel);
  graph::Attributes attributes = call->attributes();
  attributes.insert({{"rows", kernel.tile.rows}, {"lanes", cpu.Lanes(sums)}});
  return build("packed.recurrent", operands, attributes);
}

// Whether a fifth or more of a convolution's taps see padding, as those of a wide dilation may.
bool IsMuchPadded(const Expr& call) {
  const Ints padding = ops::PaddingOf(call->attributes());
  double inside = 1;
  for (const int axis : {0, 1}) {
    const auto extent = static_cast<double>(call->operands[0]->extents()[1 + axis].typical());
    // About a third of the taps reach as far as the padding on one side.
    inside *=
        std::max(1 - static_cast<double>(padding[axis] + padding[2 + axis]) / 3 / extent, 0.0);
  }
  return inside <= 0.8;
}

// Whether its groups fit in a vector, each with as many outputs as inputs.
bool HasNarrowGroups(const Expr& call, const CpuModel& cpu) {
  const Shape& hwio = call->operands[1]->shape();
  const int64_t groups = call->attributes().Int("groups");
  return call->dtype() == kFloat32 && groups > 1 && hwio[3] == groups * hwio[2] &&
         hwio[2] <= cpu.Lanes(kFloat32) && std::has_single_bit<uint64_t>(hwio[2]) &&
         hwio[1] * hwio[2] <= CpuModel::kWidestWindow;
}

Built PackNarrowGroups(const Expr& call) {
  const ops::Builder build(call->origin);
  const Shape& hwio = call->operands[1]->shape();
  const int64_t size = hwio[2];
  std::vector<double> pairs;  // For each distance and input: the place of itself and its output.
  for (int64_t distance = 0; distance < size; ++distance) {
    for (int64_t input = 0; input < size; ++input)
      pairs.push_back(static_cast<double>(input * size + (input ^ distance)));
  }
  const Expr places = graph::MakeLiteral(Tensor::FromDoubles({kInt64, {size, size}}, pairs));
  const int64_t taps = hwio[0] * hwio[1];
  const int64_t groups = hwio[3] / size;
  const Built squares = build.Reshape(
      build.Transpose(build.Reshape(call->operands[1], {taps, size, groups, size}), {0, 2, 1, 3}),
      {taps, groups, size * size});
  const Built picked = build("take", {squares, places}, {{"axis", 2}, {"mode", "clip"}});
  const graph::Attributes& attributes = call->attributes();
  return build(ops::kNarrowConv,
               {call->operands[0], build.Reshape(build.Transpose(picked, {0, 2, 1, 3}), hwio)},
               {{"strides", attributes.List("strides")},
                {"padding", attributes.List("padding")},
                {"dilation", attributes.List("dilation")}});
}

Built PackConvolution(const Expr& call, const Built& weights, const MicroKernel& kernel) {
  const ops::Builder build(call->origin);
  const graph::Attributes& attributes = call->attributes();
  const Shape& hwio = call->operands[1]->shape();
  const int64_t groups = attributes.Int("groups");
  const int64_t columns = hwio[3] / groups;
  const Ints p = ops::PaddingOf(attributes);
  const Built padded = build("nn.pad", {call->operands[0], ops::Scalar(call->dtype(), 0)},
                             {{"pad_width", Ints{0, 0, p[0], p[2], p[1], p[3], 0, 0}}});
  const Built matrices = build.Transpose(
      build.Reshape(weights, {hwio[0] * hwio[1] * hwio[2], groups, columns}), {1, 0, 2});
  Built result = build("packed.conv2d", {padded, Panels(build, matrices, kernel)},
                       {{"strides", attributes.List("strides")},
                        {"dilation", attributes.List("dilation")},
                        {"size", Ints{hwio[0], hwio[1]}},
                        {"margins", IsMuchPadded(call) ? p : Ints()},
                        {"columns", columns}});
  return groups == 1 ? result : build("reshape", {result}, {{"newshape", Ints{0, 0, 0, hwio[3]}}});
}

// A depthwise convolution of bytes has no groups of products for an instruction on bytes. But its
// sums are so short that float32 holds them exactly, and multiplies as fast as anything.
Built PackDepthwise(const Expr& call) {
  constexpr int64_t kMostTaps = (1 << 24) / (255 * 255);
  const std::optional<Quantized> data = Quantized::Of(call->operands[0]);
  const std::optional<Quantized> weights = Quantized::Of(call->operands[1]);
  if (!data || !weights || HasOpenExtent(weights->bytes->type) || TouchesEmptyTensor(*call) ||
      data->bytes->shape()[3] == kOpenExtent)
    return call;
  const Shape& hwio = weights->bytes->shape();
  if (hwio[0] * hwio[1] > kMostTaps || data->zero->rank() > 0 || data->ScaleOrOne()->rank() > 0 ||
      weights->VariesAlong(0) || weights->VariesAlong(1))
    return call;
  const ops::Builder build(call->origin);
  const Built centred = build("subtract", {build.Cast(weights->bytes, kInt32), weights->zero});
  const graph::Attributes& attributes = call->attributes();
  const Built sums =
      build("bytes.depthwise", {data->bytes, build.Cast(centred, kFloat32), data->zero},
            {{"strides", attributes.List("strides")},
             {"padding", attributes.List("padding")},
             {"dilation", attributes.List("dilation")}});
  if (call->dtype() == kInt32) return build.Cast(sums, kInt32);
  return build("multiply", {sums, build("multiply", {data->ScaleOrOne(), weights->ScaleOrOne()})});
}

// The micro-kernel for a call whose operands were widened, if it takes them as they were.
const MicroKernel* KernelForHalves(const Expr& call, const Expr& left, const Expr& right,
                                   const CpuModel& cpu) {
  if (!right->dtype().is_half() || !HasKnownMatrix(call)) return nullptr;
  return FindMicroKernel(cpu.micro_kernels, {left->dtype(), right->dtype(), call->dtype()});
}

Built PackContraction(const Expr& call, bool has_constant_weights, const MicroKernel& kernel,
                      const CpuModel& cpu, KnobsOfLayer knobs) {
  TENON_ASSIGN_OR_RETURN(Expr packed, PackBytes(call, has_constant_weights, cpu.micro_kernels));
  if (packed != nullptr) return packed;
  TENON_ASSIGN_OR_RETURN(const Expr left, AsStored(call->operands[0]));
  TENON_ASSIGN_OR_RETURN(const Expr right,
                         has_constant_weights ? AsStored(call->operands[1]) : call->operands[1]);
  const MicroKernel* const of_halves = KernelForHalves(call, left, right, cpu);
  // Transforming the weights pays only if it is done once, at load.
  if (call->Calls(Role::kConvolution) && has_constant_weights) {
    const auto method =
        ChooseWinograd(call, cpu, of_halves != nullptr ? of_halves->depth : 1, knobs(call));
    if (method) return ConvolveByWinograd(call, *method, cpu);
  }
  if (of_halves != nullptr) {
    const GroupPacker packer(call, *of_halves);
    return packer.Multiply(packer.Padded(left, ops::Scalar(left->dtype(), 0)), right);
  }
  if (call->Calls(Role::kConvolution)) {
    return HasNarrowGroups(call, cpu) ? PackNarrowGroups(call)
                                      : PackConvolution(call, right, Narrowed(kernel, call, cpu));
  }
  TENON_ASSIGN_OR_RETURN(packed, has_constant_weights ? PackCodes(call, kernel) : Expr());
  return packed != nullptr ? packed : PackProduct(call, right, Narrowed(kernel, call, cpu));
}

}  // namespace

absl::StatusOr<Expr> PackContractions(const Expr& function, const CpuModel& cpu, OwnsDevice owns,
                                      KnobsOfLayer knobs) {
  const auto varying = VaryingNodes(PostOrder(function));
  return graph::Rewrite(function, [&](const Expr& original, graph::Exprs operands) -> Built {
    TENON_ASSIGN_OR_RETURN(Expr call, WithOperands(original, std::move(operands)));
    if (call->Calls(Role::kRecurrence) && owns(call->device)) return PackRecurrence(call, cpu);
    if ((!call->Calls(Role::kMatrixProduct) && !call->Calls(Role::kConvolution)) ||
        !owns(call->device))
      return call;
    const MicroKernel* const kernel = MicroKernelFor(call, cpu);
    if (kernel == nullptr) return call->Calls(Role::kConvolution) ? PackDepthwise(call) : call;
    return PackContraction(call, !varying.contains(original->operands[1].get()), *kernel, cpu,
                           knobs);
  });
}

}  // namespace tenon::backends
