#include "compiler/backends/cpu/primitives.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace tenon::backends {
namespace {

constexpr std::string_view kShuffle = "shuffle";
constexpr std::string_view kOnCodes = "codes.";       // Before the name of a DotProduct.
constexpr std::string_view kFromLane = "from_lane.";  // Before the distance.
constexpr std::string_view kTimesPowerOfTwo = "times_power_of_two";

unsigned LanesOf(llvm::Value* vector) {
  return llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements();
}

llvm::Value* EmitFromLane(llvm::IRBuilderBase& builder, llvm::Value* value, int distance) {
  std::vector<int> sources(LanesOf(value));
  for (int lane = 0; lane < std::ssize(sources); ++lane) sources[lane] = lane ^ distance;
  return builder.CreateShuffleVector(value, sources);
}

llvm::Value* EmitTimesPowerOfTwo(llvm::IRBuilderBase& builder, llvm::Value* x, llvm::Value* n) {
  constexpr unsigned kLanes = 16;
  constexpr int kCurrentRounding = 4;
  if (!x->getType()->isVectorTy()) {
    return builder.CreateExtractElement(
        EmitTimesPowerOfTwo(builder, builder.CreateVectorSplat(kLanes, x),
                            builder.CreateVectorSplat(kLanes, n)),
        uint64_t{0});
  }
  const unsigned lanes = LanesOf(x);
  std::vector<llvm::Value*> parts;
  for (unsigned first = 0; first < lanes; first += kLanes) {
    std::vector<int> sources(kLanes);
    for (unsigned i = 0; i < kLanes; ++i) sources[i] = static_cast<int>((first + i) % lanes);
    llvm::Value* part = builder.CreateShuffleVector(x, sources);
    parts.push_back(
        builder.CreateIntrinsic(llvm::Intrinsic::x86_avx512_mask_scalef_ps_512,
                                {part, builder.CreateShuffleVector(n, sources), part,
                                 builder.getInt16(0xffff), builder.getInt32(kCurrentRounding)}));
  }
  llvm::Value* whole = parts.size() == 1 ? parts[0] : llvm::concatenateVectors(builder, parts);
  return builder.CreateShuffleVector(whole, llvm::createSequentialMask(0, lanes, 0));
}

llvm::Value* EmitShuffle(llvm::IRBuilderBase& builder, std::span<llvm::Value* const> operands) {
  std::vector<int> sources;
  for (const llvm::Value* source : operands.subspan(2))
    sources.push_back(static_cast<int>(llvm::cast<llvm::ConstantInt>(source)->getSExtValue()));
  return builder.CreateShuffleVector(operands[0], operands[1], sources);
}

}  // namespace

loop::Expr CodeProduct(const DotProduct& dot, const loop::Expr& sums, const loop::Expr& word,
                       const loop::Expr& codes) {
  return loop::PrimitiveCall(absl::StrCat(kOnCodes, dot.name), sums->dtype, {sums, word, codes});
}

loop::Expr Shuffle(const loop::Expr& a, const loop::Expr& b,
                   absl::FunctionRef<int64_t(int64_t)> source) {
  loop::Exprs operands = {a, b};
  for (int64_t lane = 0; lane < a->dtype.lanes; ++lane) operands.emplace_back(source(lane));
  return loop::PrimitiveCall(std::string(kShuffle), a->dtype, std::move(operands));
}

loop::Expr FromLane(const loop::Expr& value, int64_t distance) {
  if (distance == 0) return value;
  return loop::PrimitiveCall(absl::StrCat(kFromLane, distance), value->dtype, {value});
}

loop::Expr TimesPowerOfTwo(const loop::Expr& x, const loop::Expr& n) {
  return loop::PrimitiveCall(std::string(kTimesPowerOfTwo), x->dtype, {x, n});
}

const DotProduct* InstructionOf(std::string_view primitive) {
  const auto* const found =
      std::ranges::find(kDotProducts, absl::StripPrefix(primitive, kOnCodes), &DotProduct::name);
  return found == std::end(kDotProducts) ? nullptr : found;
}

llvm::Value* EmitPrimitive(llvm::IRBuilderBase& builder, std::string_view primitive,
                           std::span<llvm::Value* const> operands) {
  if (primitive == kShuffle) return EmitShuffle(builder, operands);
  if (primitive == kTimesPowerOfTwo) return EmitTimesPowerOfTwo(builder, operands[0], operands[1]);
  if (absl::ConsumePrefix(&primitive, kFromLane))
    return EmitFromLane(builder, operands[0], std::stoi(std::string(primitive)));
  if (primitive.starts_with(kOnCodes))
    return EmitCodeProduct(builder, *InstructionOf(primitive), operands[0], operands[1],
                           operands[2]);
  return EmitDotProduct(builder, primitive, operands[0], operands[1], operands[2]);
}

}  // namespace tenon::backends
