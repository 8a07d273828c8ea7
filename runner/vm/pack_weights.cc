#include "runner/vm/pack_weights.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/functional/overload.h"
#include "base/devices/kernel_abi.h"
#include "base/system/rounding.h"

namespace tenon::runner {
namespace {

// No machine can allocate this much; stopping here keeps the sum from overflowing.
constexpr int64_t kMaxBlockBytes = int64_t{1} << 56;

bool IsJump(const Instruction& instruction) {
  return std::holds_alternative<Jump>(instruction) ||
         std::holds_alternative<JumpUnless>(instruction) ||
         std::holds_alternative<JumpUnlessTag>(instruction);
}

// The positions of the Allocate instructions whose memory reaches a slot.
std::set<size_t> FindKeptAllocations(const Routine& routine) {
  std::set<size_t> kept;
  std::vector<std::optional<size_t>> allocation_in(routine.register_count);
  for (size_t position = 0; position < routine.instructions.size(); ++position) {
    const auto follow = absl::Overload(
        [&](const Allocate& allocate) { allocation_in[allocate.result] = position; },
        [&](const View& view) { allocation_in[view.result] = allocation_in[view.source]; },
        [&](const Move& move) { allocation_in[move.result] = allocation_in[move.source]; },
        [&](const StoreSlot& store) {
          if (const std::optional<size_t> source = allocation_in[store.source])
            kept.insert(*source);
        },
        [&](const auto& other) {
          if constexpr (requires { other.result; }) allocation_in[other.result].reset();
        });
    std::visit(follow, routine.instructions[position]);
  }
  return kept;
}

}  // namespace

void PackWeights(Routine& prepare) {
  if (std::ranges::any_of(prepare.instructions, IsJump)) return;
  std::map<uint32_t, Allocate> block_of_device;
  for (const size_t position : FindKeptAllocations(prepare)) {
    const Allocate weight = std::get<Allocate>(prepare.instructions[position]);
    const auto [entry, is_new] = block_of_device.try_emplace(
        weight.device, Allocate{prepare.register_count, {kUInt8, {0}}, weight.device});
    if (is_new) ++prepare.register_count;

    Allocate& block = entry->second;
    int64_t& size = block.type.shape[0];
    if (size > kMaxBlockBytes) continue;
    prepare.instructions[position] =
        View{weight.result, block.result, static_cast<uint64_t>(size), weight.type};
    size += AlignUp(weight.type.bytes(), kBufferAlignment);
  }
  for (const auto& [device, block] : block_of_device) {
    prepare.instructions.insert(prepare.instructions.begin(), block);
  }
}

}  // namespace tenon::runner
