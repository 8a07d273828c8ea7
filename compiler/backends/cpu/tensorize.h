// Gives a user's loops the micro-kernels of model.h. See loop::kBestMicroKernel.

#ifndef TENON_COMPILER_BACKENDS_CPU_TENSORIZE_H_
#define TENON_COMPILER_BACKENDS_CPU_TENSORIZE_H_

#include "absl/status/statusor.h"
#include "compiler/backends/cpu/model.h"
#include "compiler/loop/stmt.h"

namespace tenon::backends {

// Loops that no micro-kernel can take are an error at the place of their tensor.
absl::StatusOr<loop::Stmt> UseMicroKernels(const loop::Stmt& body, const CpuModel& cpu);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_TENSORIZE_H_
