#include "compiler/backends/cpu/dot_product.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InlineAsm.h>

#include <algorithm>

namespace tenon::backends {
namespace {

using llvm::Value;

unsigned LanesOf(const Value* vector) {
  return llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements();
}

Value* EmitPortably(llvm::IRBuilderBase& builder, Value* sums, Value* left, Value* right) {
  const unsigned lanes = LanesOf(sums);
  // Shifts take each lane's bytes apart without moving any between lanes.
  Value* groups = builder.CreateBitCast(right, sums->getType());
  for (uint64_t i = 0; i < LanesOf(left); ++i) {
    Value* a = builder.CreateZExt(builder.CreateExtractElement(left, i), builder.getInt32Ty());
    Value* b = builder.CreateAShr(builder.CreateShl(groups, 24 - 8 * i), 24);
    sums = builder.CreateAdd(sums, builder.CreateMul(builder.CreateVectorSplat(lanes, a), b));
  }
  return sums;
}

// Hides how an x86 vector was computed. LLVM would otherwise regroup the additions of several
// steps, and then run out of registers.
Value* Opaque(llvm::IRBuilderBase& builder, Value* vector) {
  auto* type = llvm::FunctionType::get(vector->getType(), {vector->getType()}, false);
  llvm::CallInst* call =
      builder.CreateCall(llvm::InlineAsm::get(type, "", "=v,0", false), {vector});
  call->setDoesNotAccessMemory();
  call->setDoesNotThrow();
  return call;
}

}  // namespace

const DotProduct& DotProduct::Named(std::string_view name) {
  return *std::ranges::find(kDotProducts, name, &DotProduct::name);
}

Value* EmitDotProduct(llvm::IRBuilderBase& builder, std::string_view name, Value* sums, Value* left,
                      Value* right) {
  if (name.empty()) return EmitPortably(builder, sums, left, right);
  const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID(name);
  llvm::Type* type = sums->getType();
  Value* repeated =
      builder.CreateVectorSplat(LanesOf(sums), builder.CreateBitCast(left, builder.getInt32Ty()));
  switch (DotProduct::Named(name).form) {
    case DotProduct::Form::kPairs: {
      llvm::Type* halves = right->getType()->getWithNewBitWidth(16);
      Value* products = builder.CreateIntrinsic(
          type, id, {builder.CreateBitCast(repeated, halves), builder.CreateSExt(right, halves)});
      return Opaque(builder, builder.CreateAdd(sums, products));
    }
    case DotProduct::Form::kUnsignedQuads:
      return builder.CreateIntrinsic(type, id,
                                     {sums, repeated, builder.CreateBitCast(right, type)});
    case DotProduct::Form::kSignedQuads:
      return builder.CreateIntrinsic(
          type, id, {sums, right, builder.CreateBitCast(repeated, right->getType())});
    case DotProduct::Form::kBFloat16Pairs: {
      llvm::Type* halves = right->getType()->getWithNewType(builder.getBFloatTy());
      return builder.CreateIntrinsic(
          type, id,
          {sums, builder.CreateBitCast(right, halves), builder.CreateBitCast(repeated, halves)});
    }
  }
}

Value* EmitCodeProduct(llvm::IRBuilderBase& builder, const DotProduct& dot, Value* sums,
                       Value* word, Value* codes) {
  const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID(dot.name);
  llvm::Type* type = sums->getType();
  Value* repeated = builder.CreateVectorSplat(LanesOf(sums), word);
  if (dot.form == DotProduct::Form::kUnsignedQuads)
    return builder.CreateIntrinsic(type, id, {sums, codes, repeated});
  llvm::Type* bytes = llvm::FixedVectorType::get(builder.getInt8Ty(), 4 * LanesOf(sums));
  codes = builder.CreateBitCast(codes, bytes);
  repeated = builder.CreateBitCast(repeated, bytes);
  if (dot.form == DotProduct::Form::kSignedQuads)
    return builder.CreateIntrinsic(type, id, {sums, codes, repeated});
  llvm::Type* halves = llvm::FixedVectorType::get(builder.getInt16Ty(), 2 * LanesOf(sums));
  Value* pairs = builder.CreateIntrinsic(halves, llvm::Intrinsic::lookupIntrinsicID(dot.on_bytes),
                                         {codes, repeated});
  Value* quads = builder.CreateIntrinsic(type, id, {pairs, llvm::ConstantInt::get(halves, 1)});
  return Opaque(builder, builder.CreateAdd(sums, quads));
}

}  // namespace tenon::backends
