#include "runner/vm/pack_weights.h"

#include <map>
#include <set>

#include "base/kernel_abi.h"

namespace tenon::runner {
namespace {

// No machine can allocate this much; stopping here keeps the sum from overflowing.
constexpr int64_t kMaxBlockBytes = int64_t{1} << 56;

// The positions of the Allocate instructions whose memory reaches a slot.
std::set<size_t> FindKeptAllocations(const Routine& routine) {
  std::set<size_t> kept;
  std::vector<std::optional<size_t>> allocation_in(routine.register_count);
  for (size_t position = 0; position < routine.instructions.size(); ++position) {
    const Instruction* instruction = &routine.instructions[position];
    if (const auto* allocate = std::get_if<Allocate>(instruction)) {
      allocation_in[allocate->result] = position;
    } else if (const auto* view = std::get_if<View>(instruction)) {
      allocation_in[view->result] = allocation_in[view->source];
    } else if (const auto* constant = std::get_if<LoadConstant>(instruction)) {
      allocation_in[constant->result].reset();
    } else if (const auto* load = std::get_if<LoadSlot>(instruction)) {
      allocation_in[load->result].reset();
    } else if (const auto* store = std::get_if<StoreSlot>(instruction)) {
      if (const std::optional<size_t> source = allocation_in[store->source]) kept.insert(*source);
    }
  }
  return kept;
}

}  // namespace

void PackWeights(Routine& prepare) {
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
    size += (weight.type.bytes() + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
  }
  for (const auto& [device, block] : block_of_device) {
    prepare.instructions.insert(prepare.instructions.begin(), block);
  }
}

}  // namespace tenon::runner
