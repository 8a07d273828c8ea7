#include "compiler/backends/llvm/passes.h"

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Target/TargetMachine.h>

#include <memory>

#include "compiler/backends/llvm/share_addresses.h"

namespace tenon::backends {
namespace {

// sroa turns tiles into registers. licm needs rotated loops, and leaves copies for early-cse.
constexpr llvm::StringLiteral kPipeline =
    "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(loop-rotate,licm),early-cse<memssa>,simplifycfg,loop-simplify)";

// A GPU has vectors only in memory.
constexpr llvm::StringLiteral kGpuPipeline =
    "function(sroa,scalarizer,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(loop-rotate,licm),early-cse<memssa>,simplifycfg)";

void RunLlvmPasses(llvm::Module& module, llvm::TargetMachine& machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager call_graph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(call_graph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, call_graph, modules);

  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(
      passes, machine.getTargetTriple().isNVPTX() ? kGpuPipeline : kPipeline));
  passes.run(module, modules);
  if (machine.getTargetTriple().isNVPTX()) return;
  for (llvm::Function& function : module) {
    if (!function.isDeclaration()) ShareAddresses(function);
  }
}

// Generates a processor's code without the pass that ShareAddresses stands in for.
class CodePasses : public llvm::legacy::PassManager {
 public:
  explicit CodePasses(const llvm::TargetMachine& machine)
      : reduces_strength_(machine.getTargetTriple().isNVPTX()) {}

  void add(llvm::Pass* pass) override {
    if (reduces_strength_ || pass->getPassName() != "Loop Strength Reduction")
      return PassManager::add(pass);
    const std::unique_ptr<llvm::Pass> dropped(pass);
  }

 private:
  bool reduces_strength_;
};

}  // namespace

absl::StatusOr<std::string> FinishModule(llvm::Module& module, llvm::TargetMachine& machine,
                                         CodeForm form, absl::FunctionRef<void()> once_optimized) {
  llvm::SmallString<0> output;
  llvm::raw_svector_ostream stream(output);
  if (llvm::verifyModule(module, &stream)) {
    return absl::InternalError("invalid LLVM IR: " + output.str().str());
  }
  RunLlvmPasses(module, machine);
  once_optimized();
  if (form == CodeForm::kLlvmText) {
    module.print(stream, nullptr);
  } else {
    CodePasses emitter(machine);
    machine.addPassesToEmitFile(emitter, stream, nullptr,
                                form == CodeForm::kObject ? llvm::CodeGenFileType::ObjectFile
                                                          : llvm::CodeGenFileType::AssemblyFile);
    emitter.run(module);
  }
  return output.str().str();
}

}  // namespace tenon::backends
