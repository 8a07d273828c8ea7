#include "runner/vm/loans.h"

#include <cstdint>
#include <map>
#include <ranges>
#include <variant>

#include "absl/functional/overload.h"

namespace tenon::runner {

absl::flat_hash_map<const void*, size_t> FindAllocationsOfOutputs(const Routine& main) {
  constexpr int64_t kWhole = -1;
  // For a register: the output that it becomes, or that each of its fields does.
  absl::flat_hash_map<Register, std::map<int64_t, size_t>> becomes;
  absl::flat_hash_map<const void*, size_t> allocations;
  const auto pass = [&](Register from, int64_t own_field, Register to, int64_t field) {
    const auto found = becomes.find(to);
    if (found == becomes.end() || !found->second.contains(field)) return;
    const size_t output = found->second.at(field);
    becomes[from].emplace(own_field, output);
  };
  const auto allocate = [&](const auto& instruction) {
    const auto found = becomes.find(instruction.result);
    if (found != becomes.end() && found->second.contains(kWhole))
      allocations[&instruction] = found->second.at(kWhole);
  };
  const auto follow = absl::Overload(
      [&](const Return& exit) {
        for (size_t i = 0; i < exit.results.size(); ++i)
          becomes[exit.results[i]].emplace(kWhole, i);
      },
      [&](const Move& move) {
        auto parts = becomes[move.result];
        becomes[move.source].merge(parts);
      },
      [&](const GetField& get) { pass(get.source, get.field, get.result, kWhole); },
      [&](const MakeRecord& make) {
        for (int64_t field = 0; field < std::ssize(make.fields); ++field)
          pass(make.fields[field], kWhole, make.result, field);
      },
      [&](const View& view) { pass(view.source, kWhole, view.result, kWhole); },
      [&](const Allocate& fixed) { allocate(fixed); },
      [&](const AllocateByRule& open) {
        open.is_view ? pass(open.arguments[0], kWhole, open.result, kWhole) : allocate(open);
      },
      [](const auto&) {});
  // Jumps only go forward.
  for (const Instruction& instruction : std::views::reverse(main.instructions))
    std::visit(follow, instruction);
  return allocations;
}

}  // namespace tenon::runner
