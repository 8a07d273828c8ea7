// The table of the instructions that only compute, and the means of defining them a lane at a time.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_OPERATION_TABLE_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_OPERATION_TABLE_H_

#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "runner/devices/cuda/emulator/arithmetic.h"

namespace tenon::runner::ptx {

// By whole opcodes.
using Table = absl::flat_hash_map<std::string, Operation>;

void AddIntegerOperations(Table& table);
void AddFloatOperations(Table& table);
void AddConversions(Table& table);

template <typename T>
T FromBits(uint64_t bits) {
  if constexpr (std::same_as<T, bool>)
    return (bits & 1) != 0;
  else if constexpr (std::same_as<T, float>)
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  else if constexpr (std::same_as<T, double>)
    return std::bit_cast<double>(bits);
  else
    return static_cast<T>(bits);
}

template <typename T>
uint64_t ToBits(T value) {
  if constexpr (std::same_as<T, float>)
    return std::bit_cast<uint32_t>(value);
  else if constexpr (std::same_as<T, double>)
    return std::bit_cast<uint64_t>(value);
  else
    return static_cast<uint64_t>(value);
}

template <typename Function, typename... Sources>
void EachLane(const Instruction& instruction, Lanes* registers, Mask active) {
  [&]<size_t... kPositions>(std::index_sequence<kPositions...>) {
    const std::array sources = {registers[instruction.operands[kPositions + 1]].data()...};
    const auto value = [&](int lane) {
      return ToBits(Function()(FromBits<Sources>(sources[kPositions][lane])...));
    };
    Lanes& result = registers[instruction.operands[0]];
    ForEachLane(active, [&](int lane) { result[lane] = value(lane); });
  }(std::index_sequence_for<Sources...>());
}

// Defines opcodes that end in one type, each by a lambda whose parameters say how to read its
// sources.
struct Family {
  template <typename Function>
  void operator()(std::string_view name, Function /*function*/) const {
    table[absl::StrCat(name, ".", type)] = Of<Function>(&Function::operator());
  }

  template <typename Function, typename Result, typename... Sources>
  static Operation Of(Result (Function::* /*call*/)(Sources...) const) {
    return {EachLane<Function, Sources...>, sizeof...(Sources)};
  }

  Table& table;
  std::string type;
};

// Unsigned arithmetic on this wraps, and its low bits are right for every narrower integer.
using Word = uint64_t;

template <typename T>
constexpr uint32_t kBits = 8 * sizeof(T);

inline void AddUntyped(const Family& add) {
  add("mov", [](Word a) { return a; });
  add("selp", [](Word a, Word b, bool first) { return first ? a : b; });
}

template <typename T>
void AddComparisons(const Family& add) {
  add("setp.eq", [](T a, T b) { return a == b; });
  add("setp.ne", [](T a, T b) { return a < b || a > b; });
  add("setp.lt", [](T a, T b) { return a < b; });
  add("setp.le", [](T a, T b) { return a <= b; });
  add("setp.gt", [](T a, T b) { return a > b; });
  add("setp.ge", [](T a, T b) { return a >= b; });
}

template <typename Visitor>
void ForEachInteger(Visitor visit) {
  visit(int8_t{}, "s8");
  visit(uint8_t{}, "u8");
  visit(int16_t{}, "s16");
  visit(uint16_t{}, "u16");
  visit(int32_t{}, "s32");
  visit(uint32_t{}, "u32");
  visit(int64_t{}, "s64");
  visit(uint64_t{}, "u64");
}

// For the modifier ".ftz".
inline float Flush(float a) {
  const auto bits = std::bit_cast<uint32_t>(a);
  return std::bit_cast<float>((bits & 0x7f800000) == 0 ? bits & 0x80000000 : bits);
}

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_OPERATION_TABLE_H_
