// The back end of llvm targets: a shared library of machine code, with the calling convention of
// base/devices/kernel_abi.h.

#ifndef TENON_COMPILER_BACKENDS_CPU_BACKEND_H_
#define TENON_COMPILER_BACKENDS_CPU_BACKEND_H_

#include <memory>

#include "absl/status/statusor.h"
#include "compiler/backends/backend.h"
#include "compiler/target/target.h"

namespace tenon::backends {

// See CreateBackend in table.h.
absl::StatusOr<std::unique_ptr<Backend>> CreateCpuBackend(const Target& target,
                                                          const BackendOptions& options);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_BACKEND_H_
