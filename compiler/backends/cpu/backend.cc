#include "compiler/backends/cpu/backend.h"

#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <memory>
#include <mutex>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/blobs/digest.h"
#include "base/devices/cpu_features.h"
#include "base/devices/kinds.h"
#include "base/status.h"
#include "compiler/backends/cpu/dot_product.h"
#include "compiler/backends/cpu/emit.h"
#include "compiler/backends/cpu/link.h"
#include "compiler/backends/cpu/passes/passes.h"
#include "compiler/backends/cpu/primitives.h"
#include "compiler/backends/cpu/strategies/attention.h"
#include "compiler/backends/cpu/strategies/kernel.h"
#include "compiler/backends/cpu/tensorize.h"
#include "compiler/backends/cpu/vector_math.h"
#include "compiler/backends/llvm/passes.h"
#include "compiler/backends/outline_attention.h"
#include "compiler/graph/op_call.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/text.h"
#include "compiler/loop/walk.h"
#include "compiler/ops/coarse.h"
#include "compiler/ops/panels.h"
#include "compiler/target/dot_products.h"

namespace tenon::backends {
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

// The entries of kCpuFeatures that code for `target` may use.
absl::StatusOr<std::vector<std::string>> FeaturesOf(const Target& target) {
  const llvm::Triple triple = TripleOf(target);
  const std::string architecture = ArchitectureOf(target);
  const std::string cpu = target.Option("mcpu");
  const std::string attributes = target.Option("mattr");
  const auto subtarget = [&](std::string_view name, std::string_view extensions) {
    return std::unique_ptr<llvm::MCSubtargetInfo>(
        FindLlvmTarget(triple).createMCSubtargetInfo(triple.str(), name, extensions));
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

  std::vector<std::string> features;
  for (const CpuFeature& feature : kCpuFeatures) {
    if (feature.architecture == architecture &&
        info->checkFeatures(absl::StrCat("+", feature.name))) {
      features.emplace_back(feature.name);
    }
  }
  return features;
}

// Those `features` of the target that its kernels gain by, and its -dot-products.
absl::StatusOr<std::vector<std::string>> UsableFeatures(const Target& target,
                                                        std::vector<std::string> features,
                                                        const BackendOptions& options) {
  const std::vector<std::string> fast = FastDotProducts(features);
  std::erase(features, "avx512bf16");
  features.insert(features.end(), fast.begin(), fast.end());
  const std::string listed = target.Option(kDotProductsOption);
  for (const std::string_view name : absl::StrSplit(listed, ',', absl::SkipEmpty())) {
    if (!IsFeatureOf(ArchitectureOf(target), name))
      return InputError("-dot-products: ", ArchitectureOf(target), " has no extension ", name);
    features.emplace_back(name);
  }
  if (!options.is_in_bfloat16) std::erase(features, "avx512bf16");
  return features;
}

// In the order of their table.
std::set<const DotProduct*> InstructionsIn(const loop::Stmt& body) {
  std::set<const DotProduct*> instructions;
  ForEachExpr(body, [&](const loop::Expr& expr) {
    if (!IsCall(expr, loop::Intrinsic::kPrimitive)) return;
    if (const DotProduct* dot = InstructionOf(expr->name)) instructions.insert(dot);
  });
  return instructions;
}

// The target's -mattr, with what the instructions in `function` need.
std::string AttributesFor(const loop::Function& function, const Target& target,
                          const CpuModel& cpu) {
  std::set<const DotProduct*> instructions = InstructionsIn(function.body);
  if (cpu.has_bfloat16())
    instructions.insert(&DotProduct::Named(cpu.InGroups(kFloat32).instruction));
  std::string attributes = target.Option("mattr");
  // LLVM may abort if AVX-512 is added to an older processor without this.
  if (absl::StrContains(attributes, "+avx512")) attributes.insert(0, "+evex512,");
  for (const DotProduct* dot : instructions) {
    absl::StrAppend(&attributes, ",+", dot->feature,
                    dot->vector_bits == 512 ? ",+evex512,+avx512vl" : "");
  }
  return attributes;
}

absl::StatusOr<KernelCode> GenerateCode(const loop::Function& function, const Target& target,
                                        const CpuModel& cpu, CodeForm form) {
  const llvm::Triple triple = TripleOf(target);
  const std::unique_ptr<llvm::TargetMachine> machine(FindLlvmTarget(triple).createTargetMachine(
      triple, target.Option("mcpu"), AttributesFor(function, target, cpu), llvm::TargetOptions(),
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

// One for all convolutions with the same shapes and settings.
std::string SymbolOfLayer(const graph::Expr& call) {
  constexpr size_t kDigits = 12;
  std::string text = absl::StrCat(call->operands[0]->type, call->operands[1]->type, call->type);
  for (const char* setting : {"strides", "dilation", "padding"})
    absl::StrAppend(&text, " ", absl::StrJoin(call->attributes().List(setting), ","));
  return absl::StrCat("algorithm_", Digest(text).substr(0, kDigits));
}

loop::Function WithVectorMath(loop::Function function, const CpuModel& cpu) {
  function.body = RewriteExprs(function.body,
                               [&](const loop::Expr& node) { return ExpandVectorMath(node, cpu); });
  return function;
}

class CpuBackend : public Backend {
 public:
  CpuBackend(Capabilities capabilities, Target target, CpuModel model,
             const BackendOptions& options)
      : Backend(std::move(capabilities)),
        target_(std::move(target)),
        model_(std::move(model)),
        is_reference_(options.is_reference),
        choices_(options.choices) {}

  absl::StatusOr<graph::Expr> Legalize(const graph::Expr& function,
                                       OwnsDevice owns) const override {
    return LegalizeDTypes(function, model_, owns);
  }

  absl::StatusOr<graph::Expr> Specialize(const graph::Expr& function,
                                         OwnsDevice owns) const override {
    TENON_ASSIGN_OR_RETURN(graph::Expr packed, PackCoarseProducts(function, model_, owns));
    if (is_reference_) return packed;
    TENON_ASSIGN_OR_RETURN(const graph::Expr merged, MergeProjections(packed, owns));
    return OutlineAttention(merged, owns,
                            [](const Attention& attention) { return attention.dtype == kFloat32; });
  }

  absl::StatusOr<graph::Expr> Pack(const graph::Expr& function, OwnsDevice owns) const override {
    Knobs untuned;
    return PackContractions(function, model_, owns, [&](const graph::Expr& call) -> Knobs& {
      if (choices_ == nullptr) return untuned;
      return choices_->OfLayer({capabilities().tuning_key, SymbolOfLayer(call)},
                               call->origin.ToString());
    });
  }

  absl::StatusOr<graph::Expr> Outline(const graph::Expr& function, OwnsDevice owns) const override {
    return LiftEpilogues(function, owns);
  }

  absl::StatusOr<graph::Expr> Chain(const graph::Expr& function, OwnsDevice owns) const override {
    TENON_ASSIGN_OR_RETURN(const graph::Expr chained, ChainKernels(function, model_, owns));
    return WriteInPlace(chained, owns);
  }

  std::vector<std::string> FeaturesFor(const graph::Primitive& primitive) const override {
    std::vector<std::string> features;
    for (const graph::Expr& call : CallsOf(primitive)) {
      const bool is_coarse = call->Calls(ops::kCoarseProduct);
      if (!is_coarse && !ops::PanelLayout::IsGrouped(call->attributes())) continue;
      const std::string_view instruction =
          model_.InGroups(is_coarse ? kInt32 : call->dtype()).instruction;
      if (!instruction.empty()) features.emplace_back(DotProduct::Named(instruction).feature);
    }
    return features;
  }

  std::vector<std::string> FeaturesForLoops(const loop::Function& function) const override {
    std::vector<std::string> features;
    for (const DotProduct* dot :
         InstructionsIn(UseMicroKernels(function.body, model_).value_or(function.body)))
      features.emplace_back(dot->feature);
    return features;
  }

  loop::Work WorkOf(const graph::Primitive& primitive) const override {
    return WorkOnCpu(primitive, model_);
  }

  absl::StatusOr<loop::Function> Schedule(const graph::Primitive& primitive, std::string name,
                                          Knobs& knobs) const override {
    return is_reference_ ? LowerPlainly(primitive, std::move(name))
                         : LowerForCpu(primitive, std::move(name), model_, knobs);
  }

  absl::StatusOr<KernelCode> Emit(const loop::Function& function, CodeForm form) const override {
    const loop::NativeCasts native{.to_bfloat16 = model_.has_bfloat16(),
                                   .from_float16 = model_.widens_float16};
    loop::Function own = WithVectorMath(function, model_);
    TENON_ASSIGN_OR_RETURN(own.body, UseMicroKernels(own.body, model_));
    TENON_ASSIGN_OR_RETURN(const loop::Function lowered, loop::Optimize(std::move(own), native));
    if (form == CodeForm::kLoopText) return KernelCode{ToText(lowered)};
    return GenerateCode(lowered, target_, model_, form);
  }

  absl::StatusOr<std::string> Link(std::span<const std::string_view> objects) const override {
    return LinkSharedLibrary(objects);
  }

 private:
  const Target target_;
  const CpuModel model_;
  const bool is_reference_;
  Choices* const choices_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Backend>> CreateCpuBackend(const Target& target,
                                                          const BackendOptions& options) {
  TENON_ASSIGN_OR_RETURN(std::vector<std::string> features, FeaturesOf(target));
  TENON_ASSIGN_OR_RETURN(const std::vector<std::string> usable,
                         UsableFeatures(target, features, options));
  CpuModel model = CpuModel::For(target, usable);
  // Any kernel may round with it.
  if (model.has_bfloat16() && std::ranges::count(features, "avx512bf16") == 0)
    features.emplace_back("avx512bf16");
  // A kernel that uses a dot product says so itself, and the others keep their schedules.
  Target level = target;
  level.options.erase(kDotProductsOption);
  Capabilities capabilities{
      .kind = std::string(kCpuKind),
      .architecture = ArchitectureOf(target),
      .features = std::move(features),
      .tuning_key = level.ToString(),
      .cache_key = absl::StrCat(target, options.is_reference ? " reference" : "",
                                options.is_in_bfloat16 ? " bfloat16" : "")};
  return std::make_unique<CpuBackend>(std::move(capabilities), target, std::move(model), options);
}

}  // namespace tenon::backends
