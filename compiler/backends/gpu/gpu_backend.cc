#include "compiler/backends/gpu/gpu_backend.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "absl/log/check.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/formats/gpu_library.h"
#include "base/status.h"
#include "compiler/backends/cuda/emit.h"
#include "compiler/backends/gpu/signature.h"
#include "compiler/backends/opencl/emit.h"
#include "compiler/backends/cuda/ptxas.h"
#include "compiler/loop/walk.h"
#include "tenon/v1/gpu.pb.h"

namespace tenon::codegen {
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

}  // namespace

absl::StatusOr<GpuBackend> GpuBackend::Create(const Target& target, bool allows_tf32) {
  GpuBackend backend;
  if (target.kind != "cuda") return backend;
  backend.architecture_ = target.Option("arch");
  if (!IsCudaArchitecture(backend.architecture_))
    return InputError("-arch=", backend.architecture_, " names no GPU that LLVM knows");
  const std::string_view number = absl::StripPrefix(backend.architecture_, "sm_");
  std::from_chars(number.begin(), number.end(), backend.model_.capability);
  backend.model_.allows_tf32 = allows_tf32;
  const auto limit = [&](const char* option) {
    int64_t value = 0;
    return absl::SimpleAtoi(target.Option(option), &value) && value > 0 ? value : INT64_MAX;
  };
  backend.model_.stated_threads =
      std::min(limit("max_num_threads"), limit("max_threads_per_block"));
  backend.model_.stated_shared_bytes = limit("max_shared_memory_per_block");
  return backend;
}

std::string GpuBackend::Link(const std::vector<std::string_view>& objects) {
  v1::GpuLibrary library;
  library.set_format_version(kGpuLibraryVersion);
  for (const std::string_view object : objects)
    CHECK(library.add_kernels()->ParseFromString(object));
  return library.SerializeAsString();
}

std::string GpuBackend::identity() const {
  if (!model_.is_cuda()) return "opencl";
  return absl::StrCat(architecture_, " ", model_.max_threads(), " ", model_.shared_bytes(),
                      model_.allows_tf32 ? " tf32 " : " ", InstalledPtxas().identity);
}

absl::StatusOr<KernelCode> GpuBackend::Generate(const loop::GpuFunction& function,
                                                CodeForm form) const {
  if (const size_t count = ParametersOf(function).size(); count > kMaxBuffers) {
    return Unsupported("a GPU kernel may have at most ", kMaxBuffers, " buffers, and this has ",
                       count);
  }
  KernelCode kernel{.workspace_bytes = GpuParameter::Holding(function.workspace).bytes};
  if (model_.is_cuda()) {
    TENON_ASSIGN_OR_RETURN(
        kernel.code, GenerateCuda(function, architecture_, model_,
                                  form == CodeForm::kObject ? CodeForm::kAssemblyText : form));
  } else if (form != CodeForm::kLlvmText) {
    kernel.code = GenerateOpenCl(function);
  }
  if (form != CodeForm::kObject) return kernel;

  v1::GpuKernel object = Describe(function);
  if (model_.is_cuda() && !function.launches.empty()) {
    TENON_ASSIGN_OR_RETURN(*object.mutable_cubin(),
                           InstalledPtxas().Assemble(kernel.code, architecture_));
  }
  object.set_source(std::move(kernel.code));
  kernel.code = object.SerializeAsString();
  return kernel;
}

}  // namespace tenon::codegen
