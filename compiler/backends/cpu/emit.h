#ifndef TENON_COMPILER_BACKENDS_CPU_EMIT_H_
#define TENON_COMPILER_BACKENDS_CPU_EMIT_H_

#include "absl/status/statusor.h"
#include "compiler/backends/cpu/cpu_backend.h"

namespace llvm {
class Module;
}  // namespace llvm

namespace tenon::codegen {

// Adds `function` to `module` as a KernelFunction, and returns the memory that it needs; the
// result's `code` is left empty. If any parameter has an open extent, the last one holds those
// extents, and the kernel takes it after its workspace.
absl::StatusOr<KernelCode> EmitCpuKernel(const loop::Function& function, llvm::Module& module);

}  // namespace tenon::codegen

#endif  // TENON_COMPILER_BACKENDS_CPU_EMIT_H_
