#include "compiler/backends/cuda/emit.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/strings/str_join.h"
#include "compiler/backends/cuda/launch_facts.h"
#include "compiler/backends/cuda/primitives.h"
#include "compiler/backends/gpu/loops/primitives.h"
#include "compiler/backends/gpu/signature.h"
#include "compiler/backends/llvm/arithmetic.h"
#include "compiler/backends/llvm/emitter.h"
#include "compiler/backends/llvm/passes.h"
#include "compiler/loop/simplify.h"
#include "compiler/loop/walk.h"

namespace tenon::backends {
namespace {

using llvm::Value;
using loop::Buffer;
using loop::Expr;
using loop::Stmt;

constexpr char kTriple[] = "nvptx64-nvidia-cuda";
constexpr unsigned kGlobalSpace = 1;
constexpr unsigned kSharedSpace = 3;
// The swizzle of a tile that the copy engine fills repeats at this distance.
constexpr int64_t kSwizzleBytes = 1024;
constexpr int64_t kTensorMapBytes = 128;
constexpr int64_t kTensorMapAlignment = 64;

constexpr llvm::Intrinsic::ID kIndexReaders[] = {
    llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_x, llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_y,
    llvm::Intrinsic::nvvm_read_ptx_sreg_ctaid_z, llvm::Intrinsic::nvvm_read_ptx_sreg_tid_x,
    llvm::Intrinsic::nvvm_read_ptx_sreg_tid_y,   llvm::Intrinsic::nvvm_read_ptx_sreg_tid_z};

const llvm::Target& Nvptx() {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  std::string error;
  return *llvm::TargetRegistry::lookupTarget(llvm::Triple(kTriple), error);
}

// Shared memory gets its size only once the module is optimised. LLVM would otherwise know that any
// load from it is safe, and hoist one out of its guard, to where it reads what no thread has
// written.
struct SharedVariable {
  void Define() const {
    llvm::Type* byte = llvm::Type::getInt8Ty(variable->getContext());
    variable->replaceInitializer(llvm::UndefValue::get(llvm::ArrayType::get(byte, bytes)));
    variable->setLinkage(llvm::GlobalValue::InternalLinkage);
  }

  llvm::GlobalVariable* variable;
  int64_t bytes;
};

class CudaEmitter : public LlvmEmitter {
 public:
  CudaEmitter(llvm::Function* entry, const loop::Launch& launch, const LaunchFacts& facts,
              const CudaArchitecture& gpu)
      : LlvmEmitter(entry), entry_(entry), launch_(launch), maps_(facts.tensor_maps), gpu_(gpu) {}

  void Place(const GpuParameter& memory, Value* start) {
    for (const auto& [buffer, offset] : memory.parts)
      Bind(buffer, builder().CreateConstGEP1_64(builder().getInt8Ty(), start, offset));
  }

  // Adds to `sized` those variables whose memory the launch does not give.
  void PlaceShared(std::vector<SharedVariable>& sized) {
    std::vector<Buffer> shared = launch_.shared;
    std::ranges::stable_partition(shared, [this](const Buffer& each) { return IsSwizzled(each); });
    if (DynamicSharedBytes(launch_) > 0)
      return Place(GpuParameter::Holding(shared), DeclareShared(shared[0]));
    for (const Buffer& buffer : shared)
      Bind(buffer, sized.emplace_back(DeclareShared(buffer), PaddedBytes(buffer)).variable);
  }

 private:
  bool IsSwizzled(const Buffer& buffer) const {
    return !maps_.empty() && PaddedBytes(buffer) % kSwizzleBytes == 0;
  }

  // The tensor maps come last, and the fault record and the launch's number before them.
  Value* ArgumentFromEnd(size_t count) const { return entry_->getArg(entry_->arg_size() - count); }

  llvm::GlobalVariable* DeclareShared(const Buffer& first) {
    llvm::Module& module = *entry_->getParent();
    auto* memory = new llvm::GlobalVariable(
        llvm::ArrayType::get(builder().getInt8Ty(), 0), false, llvm::GlobalValue::ExternalLinkage,
        nullptr, absl::StrCat(entry_->getName().str(), "_shared", module.global_size()),
        llvm::GlobalValue::NotThreadLocal, kSharedSpace);
    memory->setAlignment(llvm::Align(IsSwizzled(first) ? kSwizzleBytes : loop::kVectorBytes));
    module.insertGlobalVariable(memory);
    return memory;
  }

  Value* EmitAllocation(const Buffer& buffer) override {
    const int64_t count = std::max<int64_t>(loop::IntValue(loop::Product(buffer->shape)), 1);
    return EmitStackAllocation(
        llvm::ArrayType::get(MemoryType(builder().getContext(), buffer->dtype), count),
        loop::kVectorBytes);
  }

  void EmitParallelLoop(const Stmt& loop) override {
    const int axis = loop::GpuAxisOf(loop).value_or(0);
    const int64_t size = launch_.sizes[axis];
    llvm::CallInst* own = builder().CreateIntrinsic(kIndexReaders[axis], {});
    own->addRangeRetAttr({llvm::APInt(32, 0), llvm::APInt(32, size)});
    EmitStridedLoop(loop, builder().CreateZExt(own, builder().getInt64Ty()),
                    Strides(loop, axis, launch_) ? size : 0);
  }

  Value* EmitOwn(const Expr& expr) override {
    if (expr->kind == loop::ExprKind::kCast &&
        (expr->dtype.is_half() || expr->operands[0]->dtype.is_half())) {
      return EmitCudaHalfCast(builder(), expr, ValueOf(expr->operands[0]));
    }
    if (IsCall(expr, loop::Intrinsic::kExp))
      return EmitApproximateExp(builder(), ValueOf(expr->operands[0]));
    const bool is_max = IsBinary(expr, loop::BinaryOp::kMax);
    if ((is_max || IsBinary(expr, loop::BinaryOp::kMin)) && expr->dtype.element() == kFloat32 &&
        gpu_.is_ampere()) {
      Value* first = ValueOf(expr->operands[0]);
      return builder().CreateBinaryIntrinsic(
          is_max ? llvm::Intrinsic::maximum : llvm::Intrinsic::minimum, first,
          ValueOf(expr->operands[1]));
    }
    if (!IsCall(expr, loop::Intrinsic::kPrimitive)) return nullptr;
    if (expr->name == TensorMap::kPrimitive) {
      const auto map = std::ranges::find_if(maps_, [&](const Expr& e) { return Equal(e, expr); });
      return builder().CreatePtrToInt(ArgumentFromEnd(maps_.end() - map), builder().getInt64Ty());
    }
    if (!gpu_.is_hopper() && expr->name == ptx::kAwaitPrevious) return builder().getTrue();
    // Before sm_80, a copy is over when the next barrier is passed.
    if (!gpu_.is_ampere() &&
        (expr->name == loop::kCommitCopies || expr->name == loop::kAwaitCopies))
      return builder().getTrue();
    size_t places = expr->name == loop::kCopyAsync ? 2 : 0;
    if (expr->name == loop::kLoadMatrices || expr->name == ptx::kAddress) places = 1;
    std::vector<Value*> operands;
    for (const Expr& operand : expr->operands) {
      operands.push_back(operands.size() < places
                             ? Addresses(operand->buffer, operand->operands[0])[0]
                             : ValueOf(operand));
    }
    return EmitCudaPrimitive(builder(), expr, operands);
  }

  // A GPU takes a vector in one access only if it is aligned to its size.
  llvm::Align AlignmentOf(const Buffer& buffer, const Expr& index) const override {
    const int64_t bytes = buffer->dtype.bytes();
    const bool is_dense =
        index->kind == loop::ExprKind::kRamp && loop::AsInt(index->operands[1]) == 1;
    int64_t lanes = 1;
    while (is_dense && 2 * lanes * bytes <= loop::kVectorBytes &&
           loop::IsMultiple(index->operands[0], 2 * lanes))
      lanes *= 2;
    return llvm::Align(lanes * bytes);
  }

  // The GPU's caches do well enough without.
  void EmitPrefetch(const Stmt& /*prefetch*/) override {}

  void EmitBadIndexReport(Value* check, Value* index, Value* extent) override {
    llvm::IRBuilder<>& code = builder();
    Value* record = ArgumentFromEnd(maps_.size() + 2);
    Value* claim =
        code.CreateAtomicCmpXchg(record, code.getInt64(0), code.getInt64(1), llvm::Align(8),
                                 llvm::AtomicOrdering::Monotonic, llvm::AtomicOrdering::Monotonic);
    llvm::BasicBlock* first = NewBlock("first.fault");
    llvm::BasicBlock* after = NewBlock("reported");
    code.CreateCondBr(code.CreateExtractValue(claim, 1), first, after);
    code.SetInsertPoint(first);
    int field = 0;
    for (Value* value :
         std::vector<Value*>{ArgumentFromEnd(maps_.size() + 1), check, index, extent}) {
      code.CreateStore(value, code.CreateConstGEP1_64(code.getInt64Ty(), record, ++field));
    }
    code.CreateBr(after);
    code.SetInsertPoint(after);
  }

  llvm::Function* entry_;
  const loop::Launch& launch_;
  const loop::Exprs& maps_;
  const CudaArchitecture& gpu_;
};

// Makes an entry's last `count` parameters tensor maps, which are read where they lie.
void DeclareTensorMaps(llvm::Function* entry, size_t count) {
  llvm::LLVMContext& context = entry->getContext();
  const auto number = [&](size_t value) {
    return llvm::ConstantAsMetadata::get(
        llvm::ConstantInt::get(llvm::Type::getInt32Ty(context), value));
  };
  std::vector<llvm::Metadata*> positions;
  for (size_t i = entry->arg_size() - count; i < entry->arg_size(); ++i) {
    entry->addParamAttr(
        i, llvm::Attribute::getWithByValType(
               context, llvm::ArrayType::get(llvm::Type::getInt8Ty(context), kTensorMapBytes)));
    entry->addParamAttr(
        i, llvm::Attribute::getWithAlignment(context, llvm::Align(kTensorMapAlignment)));
    positions.push_back(number(i + 1));
  }
  entry->getParent()
      ->getOrInsertNamedMetadata("nvvm.annotations")
      ->addOperand(llvm::MDNode::get(context, {llvm::ValueAsMetadata::get(entry),
                                               llvm::MDString::get(context, "grid_constant"),
                                               llvm::MDNode::get(context, positions)}));
}

llvm::Function* DeclareEntry(llvm::Module& module, const std::string& name,
                             const std::vector<GpuParameter>& parameters,
                             const loop::Launch& launch, const LaunchFacts& facts,
                             const CudaArchitecture& gpu) {
  llvm::LLVMContext& context = module.getContext();
  std::vector<llvm::Type*> types(parameters.size() + 1,
                                 llvm::PointerType::get(context, kGlobalSpace));
  types.push_back(llvm::Type::getInt64Ty(context));
  types.insert(types.end(), facts.tensor_maps.size(), llvm::PointerType::get(context, 0));
  auto* entry =
      llvm::Function::Create(llvm::FunctionType::get(llvm::Type::getVoidTy(context), types, false),
                             llvm::Function::ExternalLinkage, name, module);
  entry->setCallingConv(llvm::CallingConv::PTX_Kernel);
  entry->addFnAttr(llvm::Attribute::NoUnwind);
  entry->addFnAttr(llvm::Attribute::Convergent);
  entry->addFnAttr("nvvm.maxntid", absl::StrCat(launch.threads()));
  // Otherwise ptxas may spill, to fit one more block on a multiprocessor.
  entry->addFnAttr("nvvm.minctasm", absl::StrCat(facts.resident_blocks));
  if (!facts.cluster.empty()) {
    entry->addFnAttr("nvvm.cluster_dim",
                     absl::StrJoin(facts.cluster, ",", [](auto* text, const Expr& size) {
                       absl::StrAppend(text, IntValue(size));
                     }));
  }
  if (!facts.tensor_maps.empty()) DeclareTensorMaps(entry, facts.tensor_maps.size());
  // An input of a launch that starts early is still being written at first. Told that it is
  // constant, the compilers might read it before the wait.
  if (gpu.is_hopper()) return entry;

  const loop::Effects effects = loop::Effects::Of(launch.body);
  for (unsigned i = 0; i < parameters.size(); ++i) {
    const bool is_written = std::ranges::any_of(parameters[i].parts, [&](const auto& part) {
      return effects.writes.contains(part.buffer);
    });
    if (!is_written) entry->addParamAttr(i, llvm::Attribute::ReadOnly);
    // With noalias, LLVM would move a buffer's loads and stores across a barrier.
    if (!is_written || !facts.has_barrier) entry->addParamAttr(i, llvm::Attribute::NoAlias);
  }
  return entry;
}

}  // namespace

std::optional<CudaArchitecture> CudaArchitecture::Find(const std::string& name) {
  constexpr std::string_view kPrefix = "sm_";
  const std::unique_ptr<llvm::MCSubtargetInfo> info(Nvptx().createMCSubtargetInfo(kTriple, "", ""));
  if (!name.starts_with(kPrefix) || !info->isCPUStringValid(name) || name == "sm_20" ||
      name == "sm_21")
    return std::nullopt;
  CudaArchitecture gpu{name};
  std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), gpu.capability);
  return gpu;
}

absl::StatusOr<std::string> GenerateCuda(const loop::GpuFunction& function,
                                         const CudaArchitecture& gpu, CodeForm form) {
  // The least versions of PTX that have the instructions which we use.
  const char* version = gpu.is_ampere() ? "+ptx71" : "+ptx60";
  if (function.is_specialized) version = "+ptx80";
  const llvm::Triple triple(kTriple);
  const std::unique_ptr<llvm::TargetMachine> machine(Nvptx().createTargetMachine(
      triple, gpu.NameFor(function), version, llvm::TargetOptions(), std::nullopt));
  llvm::LLVMContext context;
  llvm::Module module(function.name, context);
  module.setTargetTriple(triple);
  module.setDataLayout(machine->createDataLayout());

  const std::vector<GpuParameter> parameters = ParametersOf(function);
  std::vector<SharedVariable> shared;
  for (size_t number = 0; number < function.launches.size(); ++number) {
    const loop::Launch& launch = function.launches[number];
    const LaunchFacts facts(launch);
    llvm::Function* entry =
        DeclareEntry(module, EntryName(function, number), parameters, launch, facts, gpu);
    CudaEmitter emitter(entry, launch, facts, gpu);
    for (unsigned i = 0; i < parameters.size(); ++i) emitter.Place(parameters[i], entry->getArg(i));
    emitter.PlaceShared(shared);
    const bool must_wait = gpu.is_hopper() && !facts.awaits_previous;
    emitter.EmitBody(
        loop::Seq({must_wait ? loop::Perform(ptx::kAwaitPrevious) : nullptr, launch.body}));
  }
  return FinishModule(module, *machine, form,
                      [&] { std::ranges::for_each(shared, &SharedVariable::Define); });
}

}  // namespace tenon::backends
