#include "runner/devices/cuda/emulator/arithmetic.h"

#include <algorithm>
#include <cfenv>
#include <cstring>
#include <string>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "runner/devices/cuda/emulator/halves.h"
#include "runner/devices/cuda/emulator/operation_table.h"

namespace tenon::runner::ptx {
namespace {

constexpr size_t kMaxSources = 4;

// Its result is in the first register, and its sources are in those that follow.
const Instruction& OnCopies() {
  static const absl::NoDestructor<Instruction> kInstruction(
      {.operands = {0, 1, 2, 3, kMaxSources}});
  return *kInstruction;
}

void FlushLanes(Lanes& lanes) {
  for (uint64_t& bits : lanes) bits = ToBits(Flush(FromBits<float>(bits)));
}

// Runs the unmodified computation on copies of the sources.
void ComputeModified(const Instruction& instruction, Lanes* registers, Mask active) {
  const Modifiers& modifiers = instruction.modifiers;
  std::array<Lanes, 1 + kMaxSources> copies;
  for (size_t i = 1; i < instruction.operands.size(); ++i) {
    copies[i] = registers[instruction.operands[i]];
    if (modifiers.widens != nullptr) {
      for (uint64_t& bits : copies[i]) bits = ToBits(modifiers.widens(bits));
    }
    if (modifiers.flushes_sources) FlushLanes(copies[i]);
  }
  if (modifiers.rounding) std::fesetround(*modifiers.rounding);
  modifiers.unmodified(OnCopies(), copies.data(), kAllLanes);
  if (modifiers.rounding) std::fesetround(FE_TONEAREST);
  if (modifiers.flushes_result) FlushLanes(copies[0]);
  ForEachLane(active, [&](int lane) {
    uint64_t bits = copies[0][lane];
    if (modifiers.saturates) bits = ToBits(std::fmin(std::fmax(FromBits<float>(bits), 0.0F), 1.0F));
    registers[instruction.operands[0]][lane] = bits;
  });
}

Operation FindInTable(std::string_view opcode) {
  static const absl::NoDestructor<Table> kTable([] {
    Table table;
    AddIntegerOperations(table);
    AddFloatOperations(table);
    AddConversions(table);
    return table;
  }());
  const auto found = kTable->find(opcode);
  return found == kTable->end() ? Operation() : found->second;
}

}  // namespace

int BytesOf(std::string_view type) {
  static constexpr std::pair<std::string_view, int> kHalves[] = {
      {"bf16", 2}, {"f16x2", 4}, {"bf16x2", 4}};
  for (const auto& [name, bytes] : kHalves) {
    if (type == name) return bytes;
  }
  if (type.empty() || std::string_view("bsuf").find(type[0]) == std::string_view::npos) return 0;
  for (const int bytes : {1, 2, 4, 8}) {
    if (type.substr(1) == absl::StrCat(8 * bytes)) return bytes;
  }
  return 0;
}

Operation FindOperation(std::string_view opcode) {
  if (const Operation operation = FindInTable(opcode); operation.compute != nullptr)
    return operation;
  std::vector<std::string_view> words = absl::StrSplit(opcode, '.');
  if (words.size() < 3) return {};
  const std::string_view source = words.back();
  std::string_view result = words[0] == "cvt" ? words[words.size() - 2] : source;
  if (words[0] == "setp") result = "pred";

  Modifiers modifiers;
  if ((source == "f16" || source == "bf16") && (words[0] == "setp" || words[0] == "cvt")) {
    modifiers.widens = source == "f16" ? Float16::ToFloat : BFloat16::ToFloat;
    words.back() = "f32";
  }
  if (std::erase(words, "ftz") > 0) {
    if (source != "f32" && result != "f32") return {};
    modifiers.flushes_sources = source == "f32";
    modifiers.flushes_result = result == "f32";
  }
  modifiers.saturates = result == "f32" && std::erase(words, "sat") > 0;
  constexpr std::pair<std::string_view, int> kRoundings[] = {
      {"rz", FE_TOWARDZERO}, {"rm", FE_DOWNWARD}, {"rp", FE_UPWARD}};
  for (const auto& [name, rounding] : kRoundings) {
    if (words[1] != name || (result != "f32" && result != "f64")) continue;
    modifiers.rounding = rounding;
    words[1] = "rn";
  }
  const Operation operation = FindInTable(absl::StrJoin(words, "."));
  if (operation.compute == nullptr) return {};
  modifiers.unmodified = operation.compute;
  return {ComputeModified, operation.source_count, modifiers};
}

uint64_t Combine(Computation compute, std::array<uint64_t, 2> operands, char* place, size_t bytes) {
  uint64_t old = 0;
  std::memcpy(&old, place, bytes);
  std::array<Lanes, 4> copies;
  copies[1][0] = old;
  copies[2][0] = operands[0];
  copies[3][0] = operands[1];
  compute(OnCopies(), copies.data(), 1);
  std::memcpy(place, copies[0].data(), bytes);
  return old;
}

}  // namespace tenon::runner::ptx
