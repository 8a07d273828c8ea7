#ifndef TENON_COMPILER_CODEGEN_LLVM_PASSES_H_
#define TENON_COMPILER_CODEGEN_LLVM_PASSES_H_

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace tenon::codegen {

// Runs the few LLVM passes that a kernel needs. Its vectors and unrolling are explicit already, so
// the standard pipeline would spend most of its time finding nothing.
void RunLlvmPasses(llvm::Module& module, llvm::TargetMachine& machine);

}  // namespace tenon::codegen

#endif  // TENON_COMPILER_CODEGEN_LLVM_PASSES_H_
