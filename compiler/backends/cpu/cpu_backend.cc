#include "compiler/backends/cpu/cpu_backend.h"

#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <memory>
#include <mutex>

#include "absl/strings/str_split.h"
#include "base/devices/cpu_features.h"
#include "base/status.h"
#include "compiler/backends/cpu/emit.h"
#include "compiler/backends/llvm/passes.h"

namespace tenon::codegen {
namespace {

const llvm::Target& FindLlvmTarget(const llvm::Triple& triple) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
  std::string error;
  return *llvm::TargetRegistry::lookupTarget(triple, error);
}

llvm::Triple TripleOf(const Target& target) {
  return llvm::Triple(ArchitectureOf(target) + "-unknown-linux-gnu");
}

bool IsFeatureOf(std::string_view architecture, std::string_view name) {
  return std::ranges::any_of(kCpuFeatures, [&](const CpuFeature& feature) {
    return feature.architecture == architecture && feature.name == name;
  });
}

}  // namespace

absl::StatusOr<CpuBackend> CpuBackend::Create(const Target& target) {
  const llvm::Triple triple = TripleOf(target);
  const std::string architecture = ArchitectureOf(target);
  const std::string cpu = target.Option("mcpu");
  const std::string attributes = target.Option("mattr");
  const auto subtarget = [&](std::string_view name, std::string_view features) {
    return std::unique_ptr<llvm::MCSubtargetInfo>(
        FindLlvmTarget(triple).createMCSubtargetInfo(triple.str(), name, features));
  };

  if (cpu == "native")
    return InputError(
        "-mcpu=native cannot go with -mattr or -mtriple; name a processor, or drop them");
  // LLVM only warns of what it does not know, and aborts on what it cannot do.
  if (!subtarget("", "")->isCPUStringValid(cpu)) {
    return InputError("-mcpu=", cpu, " names no ", architecture, " processor that LLVM knows");
  }
  for (const std::string_view attribute : absl::StrSplit(attributes, ',', absl::SkipEmpty())) {
    if (!IsFeatureOf(architecture, attribute.substr(1))) {
      return InputError("-mattr: ", architecture, " has no extension ", attribute.substr(1));
    }
  }
  const auto info = subtarget(cpu, attributes);
  if (!info->checkFeatures(triple.isX86() ? "+64bit" : "+neon")) {
    return InputError("\"", target.ToString(), "\" is not a 64-bit processor with vectors");
  }

  CpuBackend backend;
  backend.target_ = target;
  for (const CpuFeature& feature : kCpuFeatures) {
    if (feature.architecture == architecture &&
        info->checkFeatures(absl::StrCat("+", feature.name))) {
      backend.features_.emplace_back(feature.name);
    }
  }
  return backend;
}

absl::StatusOr<KernelCode> CpuBackend::Generate(const loop::Function& function,
                                                CodeForm form) const {
  const llvm::Triple triple = TripleOf(target_);
  const std::unique_ptr<llvm::TargetMachine> machine(FindLlvmTarget(triple).createTargetMachine(
      triple, target_.Option("mcpu"), target_.Option("mattr"), llvm::TargetOptions(),
      llvm::Reloc::PIC_, std::nullopt, llvm::CodeGenOptLevel::Default));

  llvm::LLVMContext context;
  context.setDiscardValueNames(form != CodeForm::kLlvmText);
  llvm::Module module(function.name, context);
  module.setTargetTriple(triple);
  module.setDataLayout(machine->createDataLayout());
  TENON_ASSIGN_OR_RETURN(KernelCode kernel, EmitCpuKernel(function, module));

  TENON_ASSIGN_OR_RETURN(kernel.code, FinishModule(module, *machine, form));
  return kernel;
}

}  // namespace tenon::codegen
