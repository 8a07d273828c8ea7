#ifndef TENON_COMPILER_BACKENDS_LLVM_PASSES_H_
#define TENON_COMPILER_BACKENDS_LLVM_PASSES_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/backends/code.h"

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace tenon::backends {

// Verifies the module, runs the few LLVM passes that a kernel needs, and writes it out. Its vectors
// and unrolling are explicit already, so the standard pipeline would spend most of its time finding
// nothing. `once_optimized` may change the module between those passes and the writing.
absl::StatusOr<std::string> FinishModule(
    llvm::Module& module, llvm::TargetMachine& machine, CodeForm form,
    absl::FunctionRef<void()> once_optimized = [] {});

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_LLVM_PASSES_H_
