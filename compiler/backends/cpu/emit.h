#ifndef TENON_COMPILER_BACKENDS_CPU_EMIT_H_
#define TENON_COMPILER_BACKENDS_CPU_EMIT_H_

#include "absl/status/statusor.h"
#include "compiler/backends/code.h"
#include "compiler/loop/stmt.h"

namespace llvm {
class Module;
}  // namespace llvm

namespace tenon::backends {

// Adds `function` to `module` as a KernelFunction, and returns the memory that it needs; the
// result's `code` is left empty. `function` must have been through loop::Optimize.
absl::StatusOr<KernelCode> EmitCpuKernel(const loop::Function& function, llvm::Module& module);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_EMIT_H_
