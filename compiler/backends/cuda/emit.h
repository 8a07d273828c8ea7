#ifndef TENON_COMPILER_BACKENDS_CUDA_EMIT_H_
#define TENON_COMPILER_BACKENDS_CUDA_EMIT_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/backends/code.h"
#include "compiler/backends/gpu/loops/launches.h"

namespace tenon::backends {

struct CudaArchitecture {
  // Empty if `name`, such as "sm_90a", is no GPU that LLVM knows.
  static std::optional<CudaArchitecture> Find(const std::string& name);

  // Whether it has the tensor cores, the asynchronous copies and the bfloat16 of sm_80.
  bool is_ampere() const { return capability >= 80; }

  // Whether it has the clusters of sm_90, and launches that start early.
  bool is_hopper() const { return capability >= 90; }
  // The name under which a function is compiled.
  std::string NameFor(const loop::GpuFunction& function) const {
    return function.is_specialized ? "sm_90a" : name;
  }

  std::string name;
  int capability = 0;  // 90 for sm_90.
};

// A module, of PTX or of LLVM's text, with an entry for each launch.
absl::StatusOr<std::string> GenerateCuda(const loop::GpuFunction& function,
                                         const CudaArchitecture& gpu, CodeForm form);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CUDA_EMIT_H_
