#include <utility>

#include "base/status.h"
#include "compiler/backends/cpu/passes/passes.h"
#include "compiler/backends/cpu/passes/winograd.h"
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
  const Expr& left = call->operands[0];
  const Expr& right = call->operands[1];
  // Only the rows of a micro-kernel may be open.
  if (TouchesEmptyTensor(*call) || left->shape().back() == kOpenExtent ||
      HasOpenExtent(right->type))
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

Built PackProduct(const Expr& call, const MicroKernel& kernel) {
  const ops::Builder build(call->origin);
  return build("packed.matmul", {call->operands[0], Panels(build, call->operands[1], kernel)},
               {{"columns", call->shape().back()}});
}

Built PackForWinograd(const Expr& call, int64_t side, const MicroKernel& kernel) {
  const ops::Builder build(call->origin);
  const Shape& hwio = call->operands[1]->shape();
  const Built taps = build.Reshape(call->operands[1], {hwio[0] * hwio[1], hwio[2], hwio[3]});
  TENON_ASSIGN_OR_RETURN(const Expr panels, Panels(build, taps, kernel));
  return ConvolveByWinograd(call, panels, side);
}

Built PackConvolution(const Expr& call, const MicroKernel& kernel) {
  const ops::Builder build(call->origin);
  const graph::Attributes& attributes = call->attributes();
  const Shape& hwio = call->operands[1]->shape();
  const int64_t groups = attributes.Int("groups");
  const int64_t columns = hwio[3] / groups;
  const Ints p = ops::PaddingOf(attributes);
  const Built padded = build("nn.pad", {call->operands[0], ops::Scalar(call->dtype(), 0)},
                             {{"pad_width", Ints{0, 0, p[0], p[2], p[1], p[3], 0, 0}}});
  const Built matrices = build.Transpose(
      build.Reshape(call->operands[1], {hwio[0] * hwio[1] * hwio[2], groups, columns}), {1, 0, 2});
  Built result = build("packed.conv2d", {padded, Panels(build, matrices, kernel)},
                       {{"strides", attributes.List("strides")},
                        {"dilation", attributes.List("dilation")},
                        {"size", Ints{hwio[0], hwio[1]}},
                        {"columns", columns}});
  return groups == 1 ? result : build("reshape", {result}, {{"newshape", Ints{0, 0, 0, hwio[3]}}});
}

}  // namespace

absl::StatusOr<Expr> PackContractions(const Expr& function, const CpuModel& cpu, OwnsDevice owns) {
  const auto varying = VaryingNodes(PostOrder(function));
  return graph::Rewrite(function, [&](const Expr& original, graph::Exprs operands) -> Built {
    TENON_ASSIGN_OR_RETURN(Expr call, WithOperands(original, std::move(operands)));
    const bool is_product = call->Calls(Role::kMatrixProduct);
    if ((!is_product && !call->Calls(Role::kConvolution)) || !owns(call->device)) return call;
    const MicroKernel* const kernel = MicroKernelFor(call, cpu);
    if (kernel == nullptr) return call;
    if (is_product) return PackProduct(call, *kernel);
    // Transforming the weights pays only if it is done once, at load.
    const int64_t side =
        varying.contains(original->operands[1].get()) ? 0 : WinogradSide(call, cpu);
    return side > 0 ? PackForWinograd(call, side, *kernel) : PackConvolution(call, *kernel);
  });
}

}  // namespace tenon::backends
