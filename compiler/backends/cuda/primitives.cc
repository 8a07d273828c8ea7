#include "compiler/backends/cuda/primitives.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

#include <algorithm>
#include <numbers>
#include <string_view>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "compiler/backends/cuda/kernels/ptx.h"
#include "compiler/backends/gpu/loops/primitives.h"
#include "compiler/backends/llvm/arithmetic.h"

namespace tenon::backends {
namespace {

namespace ids = llvm::Intrinsic;
using Builder = llvm::IRBuilder<>;
using llvm::Value;
using Values = llvm::ArrayRef<Value*>;

struct Mma {
  std::string_view name;
  ids::ID id;
};

constexpr Mma kMmas[] = {
    {loop::kMmaFloat16, ids::nvvm_mma_m16n8k16_row_col_f32_f32},
    {loop::kMmaBFloat16, ids::nvvm_mma_m16n8k16_row_col_bf16},
    {loop::kMmaTf32, ids::nvvm_mma_m16n8k8_row_col_tf32},
    {loop::kMmaInt8, ids::nvvm_mma_m16n8k32_row_col_s8},
    {loop::kMmaUInt8, ids::nvvm_mma_m16n8k32_row_col_u8_s8},
};

// A structure of values of one type, as a vector.
Value* AsVector(Builder& builder, Value* all) {
  const unsigned count = all->getType()->getStructNumElements();
  Value* vector = llvm::PoisonValue::get(
      llvm::FixedVectorType::get(all->getType()->getStructElementType(0), count));
  for (unsigned i = 0; i < count; ++i)
    vector = builder.CreateInsertElement(vector, builder.CreateExtractValue(all, i), i);
  return vector;
}

unsigned LanesOf(const llvm::Type* type) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  return vector == nullptr ? 1 : vector->getNumElements();
}

// The letter of LLVM's constraint for a kind of register.
std::string RegisterKind(llvm::Type* type) {
  if (type->isFloatTy()) return "f";
  if (type->isIntegerTy(16)) return "h";
  return type->isIntegerTy(32) ? "r" : "l";
}

// `name` is as kernels/ptx.h has it. `result` is null if there is none.
Value* EmitAssembly(Builder& builder, std::string_view name, llvm::Type* result, Values operands) {
  const bool updates = name.starts_with(ptx::kUpdating);
  const bool is_pure = name.starts_with(ptx::kPure);
  std::vector<std::string> constraints;
  // Adds a register for each lane, and returns how the text names them.
  const auto add = [&](llvm::Type* type, const char* mark) {
    std::vector<std::string> names;
    for (unsigned lane = 0; lane < LanesOf(type); ++lane) {
      names.push_back(absl::StrCat("$", constraints.size()));
      constraints.push_back(mark + RegisterKind(type->getScalarType()));
    }
    return type->isVectorTy() ? absl::StrCat("{", absl::StrJoin(names, ", "), "}") : names[0];
  };
  std::vector<std::pair<std::string, std::string>> spellings;
  if (result != nullptr) spellings.emplace_back(updates ? "$0" : "$r", add(result, "="));
  std::vector<Value*> arguments;
  for (size_t i = 0; i < operands.size(); ++i) {
    Value* const operand = operands[i];
    const bool is_result = updates && i == 0;
    if (!is_result) spellings.emplace_back(absl::StrCat("$", i), add(operand->getType(), ""));
    for (unsigned lane = 0; lane < LanesOf(operand->getType()); ++lane) {
      if (is_result) constraints.push_back(absl::StrCat(lane));
      arguments.push_back(
          operand->getType()->isVectorTy() ? builder.CreateExtractElement(operand, lane) : operand);
    }
  }
  if (!is_pure) constraints.emplace_back("~{memory}");

  llvm::Type* returned = result == nullptr ? builder.getVoidTy() : result;
  if (returned->isVectorTy()) {
    returned = llvm::StructType::get(builder.getContext(),
                                     std::vector(LanesOf(result), result->getScalarType()));
  }
  std::vector<llvm::Type*> types(arguments.size());
  std::ranges::transform(arguments, types.begin(), &Value::getType);
  llvm::CallInst* call = builder.CreateCall(
      llvm::InlineAsm::get(llvm::FunctionType::get(returned, types, false),
                           absl::StrReplaceAll(name.substr(name.find(' ') + 1), spellings),
                           absl::StrJoin(constraints, ","), !is_pure),
      arguments);
  call->setDoesNotThrow();
  if (is_pure) {
    call->setDoesNotAccessMemory();
  } else {
    call->setConvergent();
  }
  return returned->isStructTy() ? AsVector(builder, call) : call;
}

Value* EmitOrdered(Builder& builder, std::string_view text) {
  return EmitAssembly(builder, absl::StrCat(ptx::kOrdered, text), nullptr, {});
}

Value* EmitShuffle(Builder& builder, Value* value, Value* mask) {
  const unsigned count = value->getType()->getPrimitiveSizeInBits() / 32;
  Value* words =
      builder.CreateBitCast(value, llvm::FixedVectorType::get(builder.getInt32Ty(), count));
  for (unsigned i = 0; i < count; ++i) {
    Value* word = builder.CreateIntrinsic(
        ids::nvvm_shfl_sync_bfly_i32,
        {builder.getInt32(UINT32_MAX), builder.CreateExtractElement(words, i),
         builder.CreateTrunc(mask, builder.getInt32Ty()), builder.getInt32(loop::kWarpLanes - 1)});
    words = builder.CreateInsertElement(words, word, i);
  }
  return builder.CreateBitCast(words, value->getType());
}

Value* EmitCopy(Builder& builder, const loop::Expr& call, Values operands) {
  // Sixteen bytes may go round the first-level cache, which has no use for them.
  constexpr ids::ID kWhole[] = {ids::nvvm_cp_async_ca_shared_global_4,
                                ids::nvvm_cp_async_ca_shared_global_8,
                                ids::nvvm_cp_async_cg_shared_global_16};
  constexpr ids::ID kZeroFilled[] = {ids::nvvm_cp_async_ca_shared_global_4_s,
                                     ids::nvvm_cp_async_ca_shared_global_8_s,
                                     ids::nvvm_cp_async_cg_shared_global_16_s};
  const int64_t bytes = loop::IntValue(call->operands[2]);
  if (loop::AsInt(call->operands[3]) == 1)
    return builder.CreateIntrinsic(kWhole[bytes / 8], operands.take_front(2));
  return builder.CreateIntrinsic(
      kZeroFilled[bytes / 8],
      {operands[0], operands[1],
       builder.CreateSelect(operands[3], builder.getInt32(bytes), builder.getInt32(0))});
}

Value* EmitMma(Builder& builder, ids::ID id, Values operands) {
  const llvm::FunctionType* type = ids::getType(builder.getContext(), id);
  std::vector<Value*> arguments;
  for (Value* operand : operands)
    arguments.push_back(builder.CreateBitCast(operand, type->getParamType(arguments.size())));
  return AsVector(builder, builder.CreateIntrinsic(id, arguments));
}

// As text, since LLVM would take its own casts as leave to do the arithmetic between them in 16
// bits.
Value* EmitConversion(Builder& builder, std::string_view text, llvm::Type* result, Values values) {
  return EmitAssembly(builder, absl::StrCat(ptx::kPure, text), result, values);
}

Value* EmitScalarHalfCast(Builder& builder, DType from, DType to, Value* value) {
  if (from == kBFloat16)
    return builder.CreateBitCast(
        builder.CreateShl(builder.CreateZExt(value, builder.getInt32Ty()), 16),
        builder.getFloatTy());
  if (from == kFloat16)
    return EmitConversion(builder, "cvt.f32.f16 $r, $0;", builder.getFloatTy(), value);
  return EmitConversion(builder,
                        to == kFloat16 ? "cvt.rn.f16.f32 $r, $0;" : "cvt.rn.bf16.f32 $r, $0;",
                        builder.getInt16Ty(), value);
}

// One instruction rounds two lanes.
Value* EmitPairedRounding(Builder& builder, DType to, Value* values) {
  const unsigned pairs = LanesOf(values->getType()) / 2;
  Value* words = llvm::PoisonValue::get(llvm::FixedVectorType::get(builder.getInt32Ty(), pairs));
  for (uint64_t i = 0; i < pairs; ++i) {
    Value* word = EmitConversion(
        builder, to == kFloat16 ? "cvt.rn.f16x2.f32 $r, $1, $0;" : "cvt.rn.bf16x2.f32 $r, $1, $0;",
        builder.getInt32Ty(),
        {builder.CreateExtractElement(values, 2 * i),
         builder.CreateExtractElement(values, 2 * i + 1)});
    words = builder.CreateInsertElement(words, word, i);
  }
  return builder.CreateBitCast(words, llvm::FixedVectorType::get(builder.getInt16Ty(), 2 * pairs));
}

}  // namespace

Value* EmitCudaPrimitive(Builder& builder, const loop::Expr& call, Values operands) {
  const std::string& name = call->name;
  if (name.starts_with(ptx::kPure) || name.starts_with(ptx::kOrdered) ||
      name.starts_with(ptx::kUpdating)) {
    return EmitAssembly(
        builder, name,
        call->dtype.is_bool() ? nullptr : RegisterType(builder.getContext(), call->dtype),
        operands);
  }
  if (name == ptx::kAddress)
    return builder.CreatePtrToInt(operands[0], builder.getIntNTy(call->dtype.bits));
  if (name == ptx::kFitBlocks || name == ptx::kPersist) return builder.getTrue();
  if (name == ptx::kAwaitPrevious)
    return EmitOrdered(builder, "griddepcontrol.wait; griddepcontrol.launch_dependents;");
  if (name == loop::kClusterBarrier)
    return EmitOrdered(builder, "barrier.cluster.arrive; barrier.cluster.wait;");
  if (name == loop::kBarrier)
    return builder.CreateIntrinsic(ids::nvvm_barrier_cta_sync_aligned_all, {builder.getInt32(0)});
  if (name == loop::kCopyAsync) return EmitCopy(builder, call, operands);
  if (name == loop::kCommitCopies)
    return builder.CreateIntrinsic(ids::nvvm_cp_async_commit_group, {});
  if (name == loop::kAwaitCopies)
    return builder.CreateIntrinsic(ids::nvvm_cp_async_wait_group,
                                   {builder.getInt32(loop::IntValue(call->operands[0]))});
  if (name == loop::kRoundToTf32) return builder.CreateIntrinsic(ids::nvvm_f2tf32_rna, operands);
  if (name == loop::kShuffleXor) return EmitShuffle(builder, operands[0], operands[1]);
  if (name == loop::kLoadMatrices) {
    const ids::ID id = loop::AsInt(call->operands[1]) == 1
                           ? ids::nvvm_ldmatrix_sync_aligned_m8n8_x4_trans_b16
                           : ids::nvvm_ldmatrix_sync_aligned_m8n8_x4_b16;
    return AsVector(builder, builder.CreateIntrinsic(id, {operands[0]->getType()}, {operands[0]}));
  }
  return EmitMma(builder, std::ranges::find(kMmas, name, &Mma::name)->id, operands);
}

Value* EmitApproximateExp(Builder& builder, Value* x) {
  Value* power = builder.CreateFMul(x, llvm::ConstantFP::get(x->getType(), std::numbers::log2e));
  const auto exp2 = [&](Value* one) {
    return builder.CreateIntrinsic(ids::nvvm_ex2_approx_f, {one});
  };
  if (!x->getType()->isVectorTy()) return exp2(power);
  for (unsigned lane = 0; lane < LanesOf(x->getType()); ++lane)
    power =
        builder.CreateInsertElement(power, exp2(builder.CreateExtractElement(power, lane)), lane);
  return power;
}

Value* EmitCudaHalfCast(Builder& builder, const loop::Expr& cast, Value* value) {
  const DType from = cast->operands[0]->dtype.element();
  const DType to = cast->dtype.element();
  if (cast->dtype.lanes == 1) return EmitScalarHalfCast(builder, from, to, value);
  if (to.is_half() && cast->dtype.lanes % 2 == 0) return EmitPairedRounding(builder, to, value);
  Value* result = llvm::PoisonValue::get(RegisterType(builder.getContext(), cast->dtype));
  for (unsigned lane = 0; lane < cast->dtype.lanes; ++lane) {
    result = builder.CreateInsertElement(
        result, EmitScalarHalfCast(builder, from, to, builder.CreateExtractElement(value, lane)),
        lane);
  }
  return result;
}

}  // namespace tenon::backends
