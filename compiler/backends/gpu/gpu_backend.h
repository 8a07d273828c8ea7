// Code for GPUs: PTX through LLVM, or OpenCL C.

#ifndef TENON_COMPILER_BACKENDS_GPU_GPU_BACKEND_H_
#define TENON_COMPILER_BACKENDS_GPU_GPU_BACKEND_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/backends/cpu/cpu_backend.h"
#include "compiler/backends/gpu/loops/launches.h"

namespace tenon::codegen {

// Generates code for one cuda or opencl target. Its methods may be called from many threads at
// once.
class GpuBackend {
 public:
  // `target` must be resolved. An architecture that LLVM does not know is an input error.
  static absl::StatusOr<GpuBackend> Create(const Target& target, bool allows_tf32);

  // A v1::GpuLibrary of these objects.
  static std::string Link(const std::vector<std::string_view>& objects);

  std::string_view kind() const { return model_.is_cuda() ? "cuda" : "opencl"; }
  // Such as "sm_80". Empty for OpenCL.
  const std::string& architecture() const { return architecture_; }
  const loop::GpuModel& model() const { return model_; }
  // All that decides an object, besides its function.
  std::string identity() const;

  // An object is a v1::GpuKernel, and the assembly is its source. OpenCL has no LLVM text.
  absl::StatusOr<KernelCode> Generate(const loop::GpuFunction& function, CodeForm form) const;

 private:
  std::string architecture_;
  loop::GpuModel model_;
};

}  // namespace tenon::codegen

#endif  // TENON_COMPILER_BACKENDS_GPU_GPU_BACKEND_H_
