#include "compiler/bytecode/routine_writer.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/formats/tensor_proto.h"
#include "compiler/bytecode/arena.h"

namespace tenon::bytecode {
namespace {

// Whether the next instruction is not always what follows.
bool Branches(const v1::Instruction& instruction) {
  return instruction.has_jump() || instruction.has_ret() || instruction.has_fail() ||
         instruction.call().tail();
}

std::optional<Label> TargetOf(const v1::Instruction& instruction) {
  if (instruction.has_jump()) return instruction.jump().target();
  if (instruction.has_jump_unless()) return instruction.jump_unless().target();
  if (instruction.has_jump_unless_tag()) return instruction.jump_unless_tag().target();
  return std::nullopt;
}

void Retarget(v1::Instruction& instruction, const std::vector<uint32_t>& targets) {
  const auto retarget = [&](auto* jump) { jump->set_target(targets[jump->target()]); };
  if (instruction.has_jump()) retarget(instruction.mutable_jump());
  if (instruction.has_jump_unless()) retarget(instruction.mutable_jump_unless());
  if (instruction.has_jump_unless_tag()) retarget(instruction.mutable_jump_unless_tag());
}

}  // namespace

RoutineWriter::RoutineWriter(size_t parameter_count) : parameter_count_(parameter_count) {
  while (registers_.size() < parameter_count) NewRegister();
}

Register RoutineWriter::NewRegister() {
  const auto target = static_cast<Register>(registers_.size());
  registers_.push_back({.owner = target});
  return target;
}

Register RoutineWriter::Borrow(Register source) {
  RegisterInfo& info = registers_[source];
  info.last_use = registers_[info.owner].last_use_of_memory = instructions_.size();
  if (const auto uses = uses_.find(source); uses != uses_.end())
    uses->second.push_back(instructions_.size() - 1);
  return source;
}

Register RoutineWriter::Share(Register source) {
  registers_[registers_[source].owner].shared = true;
  return Borrow(source);
}

Register RoutineWriter::Allocate(const TensorType& type, uint32_t device) {
  auto& allocate = *Add().mutable_allocate();
  allocate.set_result(Borrow(NewRegister()));
  *allocate.mutable_type() = ToProto(type);
  allocate.set_device(device);
  registers_.back().allocated_bytes = type.bytes();
  return allocate.result();
}

Register RoutineWriter::View(Register source, const TensorType& type) {
  auto& view = *Add().mutable_view();
  view.set_result(NewRegister());
  view.set_source(Borrow(source));
  *view.mutable_type() = ToProto(type);
  registers_.back().owner = registers_[source].owner;
  registers_.back().released = registers_[source].released;
  return view.result();
}

Register RoutineWriter::Claim(Register source) {
  auto& claim = *Add().mutable_claim();
  claim.set_result(NewRegister());
  claim.set_source(Share(source));
  return claim.result();
}

Label RoutineWriter::NewLabel() {
  labels_.emplace_back();
  return static_cast<Label>(labels_.size()) - 1;
}

int64_t RoutineWriter::PlanArenas(v1::Routine& routine) {
  struct Block {
    Register memory;
    Arena arena;
  };
  struct Tenant {
    Arena* arena;
    int64_t offset;
    int64_t bytes;
  };
  std::map<uint32_t, Block> blocks;          // By device.
  std::multimap<size_t, Tenant> departures;  // By how many instructions have run.
  for (size_t position = 0; position < instructions_.size(); ++position) {
    for (; !departures.empty() && departures.begin()->first <= position;
         departures.erase(departures.begin())) {
      const Tenant& tenant = departures.begin()->second;
      tenant.arena->Free(tenant.offset, tenant.bytes);
    }
    v1::Instruction& instruction = instructions_[position];
    if (!instruction.has_allocate() || registers_[instruction.allocate().result()].shared) continue;

    const v1::Instruction::Allocate allocate = instruction.allocate();
    if (!blocks.contains(allocate.device())) blocks[allocate.device()].memory = NewRegister();
    Block& block = blocks[allocate.device()];
    RegisterInfo& info = registers_[allocate.result()];
    const int64_t offset = block.arena.Allocate(info.allocated_bytes);
    departures.emplace(info.last_use_of_memory, Tenant{&block.arena, offset, info.allocated_bytes});
    info.in_arena = true;

    auto& view = *instruction.mutable_view();
    view.set_result(allocate.result());
    view.set_source(block.memory);
    view.set_offset(offset);
    *view.mutable_type() = allocate.type();
  }

  int64_t total = 0;
  for (const auto& [device, block] : blocks) {
    auto& allocate = *routine.add_instructions()->mutable_allocate();
    allocate.set_result(block.memory);
    *allocate.mutable_type() = ToProto(TensorType{kUInt8, {block.arena.size()}});
    allocate.set_device(device);
    total += block.arena.size();
  }
  return total;
}

bool RoutineWriter::MayFollow(size_t later, size_t earlier,
                              const std::vector<size_t>& branches) const {
  std::set<size_t> starts = {earlier + 1};  // Of the runs of instructions that are yet to be seen.
  while (!starts.empty() && *starts.begin() <= later) {
    const size_t start = starts.extract(starts.begin()).value();
    const auto end = std::ranges::lower_bound(branches, start);
    if (end == branches.end() || *end >= later) return true;
    if (const std::optional<Label> target = TargetOf(instructions_[*end]))
      starts.insert(labels_[*target]);
    if (!Branches(instructions_[*end])) starts.insert(*end + 1);
  }
  return false;
}

std::vector<std::vector<Register>> RoutineWriter::Releases() const {
  std::vector<std::vector<Register>> dead(instructions_.size() + 1);
  for (Register each = 0; each < registers_.size(); ++each) {
    const RegisterInfo& info = registers_[each];
    if (info.released && !registers_[info.owner].in_arena) dead[info.last_use].push_back(each);
  }
  std::vector<size_t> branches;
  for (size_t position = 0; position < instructions_.size(); ++position) {
    if (Branches(instructions_[position]) || TargetOf(instructions_[position]))
      branches.push_back(position);
  }
  for (const auto& [each, uses] : uses_) {
    for (auto use = uses.begin(); use + 1 < uses.end(); ++use) {
      const auto follows = [&](size_t later) {
        return later == *use || MayFollow(later, *use, branches);
      };
      if (std::none_of(use + 1, uses.end(), follows)) dead[*use + 1].push_back(each);
    }
  }
  return dead;
}

int64_t RoutineWriter::Finish(Memory memory, v1::Routine& routine) && {
  const int64_t arena_bytes = memory == Memory::kArena ? PlanArenas(routine) : 0;
  const std::vector<std::vector<Register>> dead = Releases();

  std::vector<uint32_t> positions;
  for (v1::Instruction& instruction : instructions_) {
    positions.push_back(routine.instructions_size());
    if (instruction.has_claim()) {
      v1::Instruction::Claim& claim = *instruction.mutable_claim();
      claim.set_is_last_use(registers_[claim.source()].last_use == positions.size() ||
                            std::ranges::count(dead[positions.size()], claim.source()) > 0);
    }
    const bool branches = Branches(instruction);
    *routine.add_instructions() = std::move(instruction);
    if (branches) continue;
    for (const Register each : dead[positions.size()]) {
      routine.add_instructions()->mutable_release()->set_source(each);
    }
  }
  std::vector<uint32_t> targets;
  for (const size_t label : labels_) targets.push_back(positions.at(label));
  for (v1::Instruction& instruction : *routine.mutable_instructions())
    Retarget(instruction, targets);

  routine.set_parameter_count(parameter_count_);
  routine.set_register_count(registers_.size());
  return arena_bytes;
}

}  // namespace tenon::bytecode
