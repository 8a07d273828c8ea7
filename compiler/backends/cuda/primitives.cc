#include "compiler/backends/cuda/primitives.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/IntrinsicsNVPTX.h>

#include <algorithm>
#include <string_view>
#include <vector>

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

// A structure of four values, as a vector.
Value* AsVector(Builder& builder, Value* four) {
  Value* vector = llvm::PoisonValue::get(
      llvm::FixedVectorType::get(four->getType()->getStructElementType(0), 4));
  for (unsigned i = 0; i < 4; ++i)
    vector = builder.CreateInsertElement(vector, builder.CreateExtractValue(four, i), i);
  return vector;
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
Value* EmitConversion(Builder& builder, const char* text, const char* constraints,
                      llvm::Type* result, Value* value) {
  auto* type = llvm::FunctionType::get(result, {value->getType()}, false);
  llvm::CallInst* call =
      builder.CreateCall(llvm::InlineAsm::get(type, text, constraints, false), {value});
  call->setDoesNotAccessMemory();
  call->setDoesNotThrow();
  return call;
}

Value* EmitScalarHalfCast(Builder& builder, DType from, DType to, Value* value) {
  if (from == kBFloat16)
    return builder.CreateBitCast(
        builder.CreateShl(builder.CreateZExt(value, builder.getInt32Ty()), 16),
        builder.getFloatTy());
  if (from == kFloat16)
    return EmitConversion(builder, "cvt.f32.f16 $0, $1;", "=f,h", builder.getFloatTy(), value);
  return EmitConversion(builder,
                        to == kFloat16 ? "cvt.rn.f16.f32 $0, $1;" : "cvt.rn.bf16.f32 $0, $1;",
                        "=h,f", builder.getInt16Ty(), value);
}

}  // namespace

Value* EmitCudaPrimitive(Builder& builder, const loop::Expr& call, Values operands) {
  const std::string& name = call->name;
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

Value* EmitCudaHalfCast(Builder& builder, const loop::Expr& cast, Value* value) {
  const DType from = cast->operands[0]->dtype.element();
  const DType to = cast->dtype.element();
  if (cast->dtype.lanes == 1) return EmitScalarHalfCast(builder, from, to, value);
  Value* result = llvm::PoisonValue::get(RegisterType(builder.getContext(), cast->dtype));
  for (unsigned lane = 0; lane < cast->dtype.lanes; ++lane) {
    result = builder.CreateInsertElement(
        result, EmitScalarHalfCast(builder, from, to, builder.CreateExtractElement(value, lane)),
        lane);
  }
  return result;
}

}  // namespace tenon::backends
