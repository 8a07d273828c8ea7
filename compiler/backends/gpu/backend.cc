#include "compiler/backends/gpu/backend.h"

#include <utility>

#include "absl/log/check.h"
#include "base/formats/gpu_library.h"
#include "base/status.h"
#include "compiler/backends/gpu/signature.h"
#include "compiler/backends/gpu/strategies/contraction.h"
#include "compiler/backends/gpu/strategies/schedules.h"
#include "compiler/backends/gpu/strategies/threads.h"
#include "compiler/backends/kernel.h"
#include "compiler/backends/pack_bytes.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"
#include "compiler/loop/walk.h"
#include "tenon/v1/gpu.pb.h"

namespace tenon::backends {
namespace {

// An entry's parameters may take 4 KiB, and two are the fault record's.
constexpr size_t kMaxBuffers = 4096 / sizeof(int64_t) - 2;

v1::GpuKernel Describe(const loop::GpuFunction& function) {
  v1::GpuKernel kernel;
  kernel.set_symbol(function.name);
  for (const loop::Launch& launch : function.launches) {
    const std::string entry = EntryName(function, kernel.launches_size());
    v1::GpuLaunch& listed = *kernel.add_launches();
    listed.set_entry(entry);
    for (int axis = 0; axis < loop::kGpuAxisCount; ++axis) {
      (axis < loop::kFirstThreadAxis ? listed.mutable_grid() : listed.mutable_block())
          ->Add(launch.sizes[axis]);
    }
    listed.set_dynamic_shared_bytes(DynamicSharedBytes(launch));
    ForEachExpr(launch.body, [&](const loop::Expr& expr) {
      if (IsCall(expr, loop::Intrinsic::kCheckedIndex)) kernel.set_checks_indices(true);
    });
  }
  return kernel;
}

v1::GpuLibrary LibraryOf(std::span<const std::string_view> objects) {
  v1::GpuLibrary library;
  library.set_format_version(kGpuLibraryVersion);
  for (const std::string_view object : objects)
    CHECK(library.add_kernels()->ParseFromString(object));
  return library;
}

}  // namespace

GpuBackend::GpuBackend(Capabilities capabilities, GpuModel model)
    : Backend(std::move(capabilities)), model_(std::move(model)) {}

absl::StatusOr<graph::Expr> GpuBackend::Pack(const graph::Expr& function, OwnsDevice owns) const {
  const auto varying = graph::VaryingNodes(PostOrder(function));
  return graph::Rewrite(
      function, [&](const graph::Expr& original, graph::Exprs operands) -> ops::Built {
        TENON_ASSIGN_OR_RETURN(graph::Expr call, WithOperands(original, std::move(operands)));
        if ((!call->Calls(graph::Role::kMatrixProduct) &&
             !call->Calls(graph::Role::kConvolution)) ||
            !owns(call->device))
          return call;
        const bool has_constant_weights = !varying.contains(original->operands[1].get());
        TENON_ASSIGN_OR_RETURN(const graph::Expr packed,
                               PackBytes(call, has_constant_weights, model_.micro_kernels));
        return packed != nullptr ? packed : call;
      });
}

absl::StatusOr<loop::Function> GpuBackend::Schedule(const graph::Primitive& primitive,
                                                    std::string name, Knobs& knobs) const {
  const Kernel kernel(primitive, std::move(name));
  if (kernel.is_empty()) return kernel.With(loop::Seq({}));
  if (kernel.own_loops() != nullptr) return kernel.With(BindToThreads(kernel.own_loops()));
  for (const Kernel::Step& step : kernel.steps()) {
    if (!step.call->op().is_contraction()) continue;
    const std::optional<Contraction> contraction = Contraction::Recognize(step.result);
    if (contraction && FindMicroKernel(model_.micro_kernels, contraction->types) != nullptr)
      return kernel.With(BuildGpuContraction(*contraction, kernel.output(), model_, knobs));
  }
  TENON_ASSIGN_OR_RETURN(const te::Schedule schedule, ScheduleForGpu(kernel.output()));
  return kernel.Lower(schedule);
}

absl::StatusOr<KernelCode> GpuBackend::Emit(const loop::Function& function, CodeForm form) const {
  TENON_ASSIGN_OR_RETURN(const loop::GpuFunction lowered, LowerForGpu(function, model_));
  if (form == CodeForm::kLoopText) return KernelCode{ToText(lowered)};
  if (const size_t count = ParametersOf(lowered).size(); count > kMaxBuffers) {
    return Unsupported("a GPU kernel may have at most ", kMaxBuffers, " buffers, and this has ",
                       count);
  }
  KernelCode kernel{.workspace_bytes = GpuParameter::Holding(lowered.workspace).bytes};
  TENON_ASSIGN_OR_RETURN(
      kernel.code, EmitSource(lowered, form == CodeForm::kObject ? CodeForm::kAssemblyText : form));
  if (form != CodeForm::kObject) return kernel;

  v1::GpuKernel object = Describe(lowered);
  if (!lowered.launches.empty()) {
    TENON_ASSIGN_OR_RETURN(*object.mutable_cubin(), Assemble(kernel.code));
  }
  object.set_source(std::move(kernel.code));
  kernel.code = object.SerializeAsString();
  return kernel;
}

absl::StatusOr<std::string> GpuBackend::Link(std::span<const std::string_view> objects) const {
  return LibraryOf(objects).SerializeAsString();
}

std::string GpuBackend::SourceOf(std::span<const std::string_view> objects) const {
  return tenon::SourceOf(LibraryOf(objects));
}

absl::StatusOr<std::string> GpuBackend::Assemble(std::string_view /*source*/) const { return ""; }

}  // namespace tenon::backends
