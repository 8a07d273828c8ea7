#include "compiler/backends/llvm/share_addresses.h"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Transforms/Utils/Local.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

namespace tenon::backends {
namespace {

using llvm::Value;

// Factors by the number of their value. Numbers, unlike addresses, give the same code in every run.
using Terms = std::map<size_t, uint64_t>;

// The operand that is an access's address, or null.
llvm::Use* AddressOf(llvm::Instruction& instruction) {
  if (llvm::isa<llvm::StoreInst>(instruction)) return &instruction.getOperandUse(1);
  const auto* call = llvm::dyn_cast<llvm::IntrinsicInst>(&instruction);
  const bool prefetches = call != nullptr && call->getIntrinsicID() == llvm::Intrinsic::prefetch;
  return prefetches || llvm::isa<llvm::LoadInst>(instruction) ? &instruction.getOperandUse(0)
                                                              : nullptr;
}

class AddressSharer {
 public:
  explicit AddressSharer(const llvm::DataLayout& layout) : layout_(layout) {}

  Value* Respell(Value* address, llvm::Instruction& access, const llvm::Loop& loop) {
    terms_.clear();
    constant_ = 0;
    steps_ = 0;
    while (auto* step = llvm::dyn_cast<llvm::GEPOperator>(address)) {
      llvm::SmallMapVector<Value*, llvm::APInt, 4> variable;
      llvm::APInt constant(64, 0);
      if (!step->collectOffset(layout_, 64, variable, constant) ||
          std::ranges::any_of(
              variable, [](const auto& term) { return !term.first->getType()->isIntegerTy(64); }))
        break;
      constant_ += constant.getZExtValue();
      for (const auto& [value, factor] : variable) Add(value, factor.getZExtValue());
      address = step->getPointerOperand();
    }
    std::erase_if(terms_, [](const auto& term) { return term.second == 0; });
    llvm::IRBuilder<> builder(&access);
    return builder.CreatePtrAdd(Pointer(address, terms_, access, &loop),
                                builder.getInt64(constant_));
  }

 private:
  // It bounds the work on sums that share their parts.
  static constexpr int kMostSteps = 64;

  void Add(Value* value, uint64_t factor) {
    namespace match = llvm::PatternMatch;
    Value* a = nullptr;
    Value* b = nullptr;
    const llvm::APInt* number = nullptr;
    const auto is = [&](const auto& pattern) {
      return steps_ < kMostSteps && match::match(value, pattern);
    };
    ++steps_;
    if (is(match::m_APInt(number))) {
      constant_ += factor * number->getZExtValue();
    } else if (is(match::m_AddLike(match::m_Value(a), match::m_Value(b)))) {
      Add(a, factor);
      Add(b, factor);
    } else if (is(match::m_Sub(match::m_Value(a), match::m_Value(b)))) {
      Add(a, factor);
      Add(b, -factor);
    } else if (is(match::m_Mul(match::m_Value(a), match::m_APInt(number)))) {
      Add(a, factor * number->getZExtValue());
    } else if (is(match::m_Shl(match::m_Value(a), match::m_APInt(number))) && number->ult(64)) {
      Add(a, factor << number->getZExtValue());
    } else {
      const auto [entry, is_new] = numbers_.try_emplace(value, values_.size());
      if (is_new) values_.push_back(value);
      terms_[entry->second] += factor;
    }
  }

  // `base` plus `terms`, before `place`, which is directly within `loop`.
  Value* Pointer(Value* base, Terms terms, llvm::Instruction& place, const llvm::Loop* loop) {
    if (terms.empty()) return base;
    const auto key = std::make_tuple(place.getParent(), base, terms);
    if (const auto known = made_.find(key); known != made_.end()) return known->second;
    if (loop != nullptr && loop->isLoopInvariant(base)) {
      Terms outside = terms;
      std::erase_if(outside,
                    [&](const auto& term) { return !loop->isLoopInvariant(values_[term.first]); });
      for (const auto& term : outside) terms.erase(term.first);
      base = Pointer(base, std::move(outside), *loop->getLoopPreheader()->getTerminator(),
                     loop->getParentLoop());
    }
    if (!terms.empty()) base = llvm::IRBuilder<>(&place).CreatePtrAdd(base, Offset(terms, place));
    return made_[key] = base;
  }

  Value* Offset(const Terms& terms, llvm::Instruction& place) {
    Value*& sum = made_[{place.getParent(), nullptr, terms}];
    if (sum != nullptr) return sum;
    llvm::IRBuilder<> builder(&place);
    for (const auto& [number, factor] : terms) {
      Value* term = builder.CreateMul(values_[number], builder.getInt64(factor));
      sum = sum == nullptr ? term : builder.CreateAdd(sum, term);
    }
    return sum;
  }

  const llvm::DataLayout& layout_;
  std::map<Value*, size_t> numbers_;
  std::vector<Value*> values_;
  // Pointers, and with a null base, offsets.
  std::map<std::tuple<llvm::BasicBlock*, Value*, Terms>, Value*> made_;
  // Of the address that is being taken apart.
  Terms terms_;
  uint64_t constant_ = 0;
  int steps_ = 0;
};

}  // namespace

void ShareAddresses(llvm::Function& function) {
  const llvm::DominatorTree dominators(function);
  const llvm::LoopInfo loops(dominators);
  AddressSharer sharer(function.getDataLayout());
  llvm::SmallVector<llvm::WeakTrackingVH> replaced;
  // A block's own accesses come before what later loops put at its end.
  for (const llvm::DomTreeNode* node : llvm::depth_first(dominators.getRootNode())) {
    const llvm::Loop* const loop = loops.getLoopFor(node->getBlock());
    if (loop == nullptr) continue;
    for (llvm::Instruction& instruction : *node->getBlock()) {
      llvm::Use* const address = AddressOf(instruction);
      if (address == nullptr) continue;
      replaced.emplace_back(address->get());
      address->set(sharer.Respell(address->get(), instruction, *loop));
    }
  }
  llvm::RecursivelyDeleteTriviallyDeadInstructionsPermissive(replaced);
}

}  // namespace tenon::backends
