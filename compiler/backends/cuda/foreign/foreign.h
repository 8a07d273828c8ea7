// A user's own kernel, in CUDA C++ or PTX, as a kernel of a GPU library.

#ifndef TENON_COMPILER_BACKENDS_CUDA_FOREIGN_FOREIGN_H_
#define TENON_COMPILER_BACKENDS_CUDA_FOREIGN_FOREIGN_H_

#include "absl/status/statusor.h"
#include "compiler/backends/backend.h"
#include "compiler/backends/cuda/emit.h"

namespace tenon::backends {

// As Backend::EmitForeign. It takes any message. Whatever is wrong with the source, or with the
// launch of its entry, is an input error.
absl::StatusOr<KernelCode> CompileForeign(std::string_view serialized,
                                          const loop::Function& definition, size_t input_count,
                                          const CudaArchitecture& gpu, const GpuModel& model);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CUDA_FOREIGN_FOREIGN_H_
