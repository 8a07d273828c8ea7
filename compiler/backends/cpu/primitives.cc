#include "compiler/backends/cpu/primitives.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace tenon::backends {
namespace {

constexpr std::string_view kAddPairs = "add_pairs";
constexpr std::string_view kOnCodes = "codes.";  // Before the name of a DotProduct.

llvm::Value* EmitAddPairs(llvm::IRBuilderBase& builder, llvm::Value* a, llvm::Value* b) {
  const unsigned lanes = llvm::cast<llvm::FixedVectorType>(a->getType())->getNumElements();
  llvm::Value* even = builder.CreateShuffleVector(a, b, llvm::createStrideMask(0, 2, lanes));
  llvm::Value* odd = builder.CreateShuffleVector(a, b, llvm::createStrideMask(1, 2, lanes));
  return builder.CreateFAdd(even, odd);
}

}  // namespace

loop::Expr CodeProduct(const DotProduct& dot, const loop::Expr& sums, const loop::Expr& word,
                       const loop::Expr& codes) {
  return loop::PrimitiveCall(absl::StrCat(kOnCodes, dot.name), sums->dtype, {sums, word, codes});
}

loop::Expr AddPairs(const loop::Expr& a, const loop::Expr& b) {
  return loop::PrimitiveCall(std::string(kAddPairs), a->dtype, {a, b});
}

const DotProduct* InstructionOf(std::string_view primitive) {
  if (primitive.empty() || primitive == kAddPairs) return nullptr;
  return &DotProduct::Named(absl::StripPrefix(primitive, kOnCodes));
}

llvm::Value* EmitPrimitive(llvm::IRBuilderBase& builder, std::string_view primitive,
                           std::span<llvm::Value* const> operands) {
  if (primitive == kAddPairs) return EmitAddPairs(builder, operands[0], operands[1]);
  if (primitive.starts_with(kOnCodes))
    return EmitCodeProduct(builder, *InstructionOf(primitive), operands[0], operands[1],
                           operands[2]);
  return EmitDotProduct(builder, primitive, operands[0], operands[1], operands[2]);
}

}  // namespace tenon::backends
