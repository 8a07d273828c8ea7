// The back end of opencl targets: OpenCL C, which the driver of the device compiles.

#ifndef TENON_COMPILER_BACKENDS_OPENCL_BACKEND_H_
#define TENON_COMPILER_BACKENDS_OPENCL_BACKEND_H_

#include <memory>

#include "absl/status/statusor.h"
#include "compiler/backends/backend.h"
#include "compiler/target/target.h"

namespace tenon::backends {

// See CreateBackend in table.h.
absl::StatusOr<std::unique_ptr<Backend>> CreateOpenClBackend(const Target& target,
                                                             const BackendOptions& options);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_OPENCL_BACKEND_H_
