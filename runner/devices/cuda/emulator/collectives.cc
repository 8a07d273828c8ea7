#include "runner/devices/cuda/emulator/collectives.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <utility>

#include "runner/devices/cuda/emulator/halves.h"

namespace tenon::runner::ptx {
namespace {

enum class Mode : uint8_t { kUp, kDown, kButterfly, kIndex };

template <Mode kMode>
void Shuffle(const Instruction& shuffle, Lanes* registers, Mask active) {
  const Lanes values = registers[shuffle.operands[2]];
  ForEachLane(active, [&](int lane) {
    const int b = static_cast<int>(registers[shuffle.operands[3]][lane] & 31);
    const int c = static_cast<int>(registers[shuffle.operands[4]][lane] & 0x1f1f);
    const int segment = c >> 8;
    const int bound = (lane & segment) | (c & 31 & ~segment);
    int source = (lane & segment) | (b & ~segment);
    if (kMode == Mode::kUp) source = lane - b;
    if (kMode == Mode::kDown) source = lane + b;
    if (kMode == Mode::kButterfly) source = lane ^ b;
    const bool is_in_range = kMode == Mode::kUp ? source >= bound : source <= bound;
    registers[shuffle.operands[0]][lane] = values[is_in_range ? source : lane];
    registers[shuffle.operands[1]][lane] = is_in_range ? 1 : 0;
  });
}

// The manual lets it choose any lane, so long as that is always the same one.
void Elect(const Instruction& elect, Lanes* registers, Mask active) {
  ForEachLane(active, [&](int lane) {
    const int leader = std::countr_zero(registers[elect.operands[2]][lane] & active);
    registers[elect.operands[0]][lane] = leader;
    registers[elect.operands[1]][lane] = lane == leader ? 1 : 0;
  });
}

// Sets each lane's result to `Function` of its own source and those of its members.
template <typename Function>
void Gather(const Instruction& instruction, Lanes* registers, Mask active) {
  const Lanes values = registers[instruction.operands[2]];
  ForEachLane(active, [&](int lane) {
    const Mask members = registers[instruction.operands[3]][lane] & active;
    registers[instruction.operands[0]][lane] = Function()(values, members | Mask{1} << lane, lane);
  });
}

template <typename Function>
constexpr Collective Gathering(Function /*function*/) {
  return {Gather<Function>, 1};
}

// The members whose value has these low bits.
Mask Matching(const Lanes& values, Mask members, uint64_t value, uint64_t low_bits) {
  Mask matching = 0;
  ForEachLane(members, [&](int lane) {
    matching |= static_cast<Mask>(((values[lane] ^ value) & low_bits) == 0) << lane;
  });
  return matching;
}

template <typename T, typename Combine>
constexpr Collective Reducing(Combine /*combine*/) {
  return Gathering([](const Lanes& values, Mask members, int own) {
    auto total = static_cast<T>(values[own]);
    ForEachLane(members & ~(Mask{1} << own),
                [&](int lane) { total = Combine()(total, static_cast<T>(values[lane])); });
    return total;
  });
}

void ActiveMask(const Instruction& instruction, Lanes* registers, Mask active) {
  ForEachLane(active, [&](int lane) { registers[instruction.operands[0]][lane] = active; });
}

// Each four lanes hold a row of 8 by 8 elements of 16 bits.
void Transpose(const Instruction& move, Lanes* registers, Mask /*active*/) {
  const Lanes pairs = registers[move.operands[2]];
  const auto element = [&](int row, int column) {
    return pairs[4 * row + column / 2] >> (column % 2 * 16) & 0xffff;
  };
  for (int lane = 0; lane < kWarpSize; ++lane) {
    registers[move.operands[0]][lane] =
        element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16;
  }
}

// The element types. `kPacked` of them are in each register.
template <typename Format>
struct Pairs {
  static constexpr int kPacked = 2;
  static float Element(uint64_t bits, int which) {
    return Format::ToFloat(static_cast<uint16_t>(bits >> (16 * which)));
  }
};

struct Tf32 {
  static constexpr int kPacked = 1;
  static float Element(uint64_t bits, int /*which*/) {
    return std::bit_cast<float>(static_cast<uint32_t>(bits & 0xffffe000));
  }
};

// Its sums wrap.
template <typename Byte>
struct Quads {
  static constexpr int kPacked = 4;
  static uint32_t Element(uint64_t bits, int which) {
    return static_cast<uint32_t>(int32_t{static_cast<Byte>(bits >> (8 * which))});
  }
};

// D = A B + C, where A has 16 rows and B has 8 columns. See "Matrix Fragments for mma.m16n8k16 with
// floating point type", and those for mma.m16n8k8 and mma.m16n8k32. The manual leaves the order of
// the sum open.
template <typename Type, typename RightType = Type>
void Multiply(const Instruction& mma, Lanes* registers, Mask /*active*/) {
  constexpr int kDepth = 8 * Type::kPacked;
  using Sum = decltype(Type::Element(0, 0));
  std::array<std::array<Sum, kDepth>, 16> a;
  std::array<std::array<Sum, 8>, kDepth> b;
  std::array<std::array<Sum, 8>, 16> c;
  const auto each_sum = [&](int first_operand, auto visit) {
    for (int i = 0; i < 4; ++i) {
      for (int lane = 0; lane < kWarpSize; ++lane)
        visit(c[lane / 4 + 8 * (i / 2)][2 * (lane % 4) + i % 2],
              registers[mma.operands[first_operand + i]][lane]);
    }
  };
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int group = lane / 4;
    for (int which = 0; which < Type::kPacked; ++which) {
      const int k = lane % 4 * Type::kPacked + which;
      for (int i = 0; i < 4; ++i)
        a[group + 8 * (i % 2)][k + kDepth / 2 * (i / 2)] =
            Type::Element(registers[mma.operands[4 + i]][lane], which);
      for (int i = 0; i < 2; ++i)
        b[k + kDepth / 2 * i][group] =
            RightType::Element(registers[mma.operands[8 + i]][lane], which);
    }
  }
  each_sum(10,
           [](Sum& sum, uint64_t bits) { sum = std::bit_cast<Sum>(static_cast<uint32_t>(bits)); });
  for (int row = 0; row < 16; ++row) {
    for (int k = 0; k < kDepth; ++k) {
      for (int column = 0; column < 8; ++column) c[row][column] += a[row][k] * b[k][column];
    }
  }
  each_sum(0, [](Sum sum, uint64_t& bits) { bits = std::bit_cast<uint32_t>(sum); });
}

}  // namespace

Collective FindCollective(std::string_view opcode) {
  constexpr auto kMin = [](auto a, auto b) { return std::min(a, b); };
  constexpr auto kMax = [](auto a, auto b) { return std::max(a, b); };
  static constexpr std::pair<std::string_view, Collective> kCollectives[] = {
      {"shfl.sync.up.b32", {Shuffle<Mode::kUp>, 3}},
      {"shfl.sync.down.b32", {Shuffle<Mode::kDown>, 3}},
      {"shfl.sync.bfly.b32", {Shuffle<Mode::kButterfly>, 3}},
      {"shfl.sync.idx.b32", {Shuffle<Mode::kIndex>, 3}},
      {"elect.sync", {Elect, 0}},
      {"activemask.b32", {ActiveMask, 0}},
      {"movmatrix.sync.aligned.m8n8.trans.b16", {Transpose, 1}},
      {"vote.sync.all.pred", Reducing<uint32_t>(std::bit_and())},
      {"vote.sync.any.pred", Reducing<uint32_t>(std::bit_or())},
      {"vote.sync.uni.pred", Gathering([](const Lanes& values, Mask members, int own) {
         return Matching(values, members, values[own], 1) == members;
       })},
      {"vote.sync.ballot.b32", Gathering([](const Lanes& values, Mask members, int /*own*/) {
         return Matching(values, members, 1, 1);
       })},
      {"match.any.sync.b32", Gathering([](const Lanes& values, Mask members, int own) {
         return Matching(values, members, values[own], UINT32_MAX);
       })},
      {"redux.sync.add.s32", Reducing<uint32_t>(std::plus())},
      {"redux.sync.add.u32", Reducing<uint32_t>(std::plus())},
      {"redux.sync.min.s32", Reducing<int32_t>(kMin)},
      {"redux.sync.min.u32", Reducing<uint32_t>(kMin)},
      {"redux.sync.max.s32", Reducing<int32_t>(kMax)},
      {"redux.sync.max.u32", Reducing<uint32_t>(kMax)},
      {"redux.sync.and.b32", Reducing<uint32_t>(std::bit_and())},
      {"redux.sync.or.b32", Reducing<uint32_t>(std::bit_or())},
      {"redux.sync.xor.b32", Reducing<uint32_t>(std::bit_xor())},
  };
  for (const auto& [name, collective] : kCollectives) {
    if (opcode == name) return collective;
  }
  return {};
}

Computation FindMatrixProduct(std::string_view opcode) {
  if (opcode == "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32")
    return Multiply<Pairs<Float16>>;
  if (opcode == "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32")
    return Multiply<Pairs<BFloat16>>;
  if (opcode == "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32") return Multiply<Quads<int8_t>>;
  if (opcode == "mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32")
    return Multiply<Quads<uint8_t>, Quads<int8_t>>;
  return opcode == "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32" ? Multiply<Tf32> : nullptr;
}

}  // namespace tenon::runner::ptx
