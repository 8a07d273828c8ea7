#ifndef TENON_COMPILER_BACKENDS_CUDA_EMIT_H_
#define TENON_COMPILER_BACKENDS_CUDA_EMIT_H_

#include <string>

#include "absl/status/statusor.h"
#include "compiler/backends/cpu/cpu_backend.h"
#include "compiler/backends/gpu/loops/launches.h"

namespace tenon::codegen {

bool IsCudaArchitecture(const std::string& name);

// A module, of PTX or of LLVM's text, with an entry for each launch.
absl::StatusOr<std::string> GenerateCuda(const loop::GpuFunction& function,
                                         const std::string& architecture, const loop::GpuModel& gpu,
                                         CodeForm form);

}  // namespace tenon::codegen

#endif  // TENON_COMPILER_BACKENDS_CUDA_EMIT_H_
