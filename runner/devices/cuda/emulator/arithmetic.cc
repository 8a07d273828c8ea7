#include "runner/devices/cuda/emulator/arithmetic.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <concepts>
#include <limits>
#include <string>
#include <type_traits>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "runner/devices/cuda/emulator/halves.h"

namespace tenon::runner::ptx {
namespace {

using Table = absl::flat_hash_map<std::string, Operation>;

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

void AddUntyped(const Family& add) {
  add("mov", [](Word a) { return a; });
  add("selp", [](Word a, Word b, bool first) { return first ? a : b; });
}

void AddLogic(const Family& add) {
  AddUntyped(add);
  add("and", [](Word a, Word b) { return a & b; });
  add("or", [](Word a, Word b) { return a | b; });
  add("xor", [](Word a, Word b) { return a ^ b; });
  add("not", [](Word a) { return ~a; });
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

template <typename T>
constexpr uint32_t kBits = 8 * sizeof(T);

template <typename T>
Word ShiftRight(T a, uint32_t distance) {
  const T sign = std::is_signed_v<T> ? a >> (kBits<T> - 1) : 0;
  return ToBits<T>(distance >= kBits<T> ? sign : a >> distance);
}

template <typename T>
void AddBits(const Family& add) {
  AddLogic(add);
  add("setp.eq", [](T a, T b) { return a == b; });
  add("setp.ne", [](T a, T b) { return a != b; });
  add("shl", [](Word a, uint32_t distance) { return distance >= kBits<T> ? 0 : a << distance; });
  add("shr", [](T a, uint32_t distance) { return ShiftRight(a, distance); });
  add("cas", [](T old, T expected, T wanted) { return old == expected ? wanted : old; });
  add("bfi", [](Word field, Word base, uint8_t start, uint8_t length) {
    const Word mask = length >= 64 ? ~Word{0} : (Word{1} << length) - 1;
    return start >= 64 ? base : (base & ~(mask << start)) | ((field & mask) << start);
  });
}

template <typename T>
void AddIntegers(const Family& add) {
  using Wide = std::conditional_t<std::is_signed_v<T>, __int128, unsigned __int128>;
  AddUntyped(add);
  AddComparisons<T>(add);
  add("add", [](Word a, Word b) { return a + b; });
  add("sub", [](Word a, Word b) { return a - b; });
  add("neg", [](Word a) { return -a; });
  add("mul.lo", [](Word a, Word b) { return a * b; });
  add("mad.lo", [](Word a, Word b, Word c) { return a * b + c; });
  add("mul.hi", [](T a, T b) { return static_cast<Word>(Wide{a} * b >> kBits<T>); });
  add("mul.wide", [](T a, T b) { return ToBits(a) * ToBits(b); });
  add("mad.wide", [](T a, T b, Word c) { return ToBits(a) * ToBits(b) + c; });
  // The manual leaves the result of a division by zero open.
  add("div", [](T a, T b) { return b == 0 ? ~Word{0} : static_cast<Word>(Wide{a} / b); });
  add("rem", [](T a, T b) { return b == 0 ? ~Word{0} : static_cast<Word>(Wide{a} % b); });
  add("abs", [](T a) { return std::cmp_less(a, 0) ? -ToBits(a) : ToBits(a); });
  add("min", [](T a, T b) { return std::min(a, b); });
  add("max", [](T a, T b) { return std::max(a, b); });
  add("shr", [](T a, uint32_t distance) { return ShiftRight(a, distance); });
  add("bfe", [](T a, uint8_t start, uint8_t length) -> Word {
    if (length == 0) return 0;
    const uint32_t unused = kBits<T> - std::min<uint32_t>(length, kBits<T>);
    return ShiftRight(static_cast<T>(ShiftRight(a, start) << unused), unused);
  });
}

template <typename T>
void AddFloats(const Family& add) {
  AddUntyped(add);
  AddComparisons<T>(add);
  add("setp.equ", [](T a, T b) { return !(a < b || a > b); });
  add("setp.neu", [](T a, T b) { return a != b; });
  add("setp.ltu", [](T a, T b) { return !(a >= b); });
  add("setp.leu", [](T a, T b) { return !(a > b); });
  add("setp.gtu", [](T a, T b) { return !(a <= b); });
  add("setp.geu", [](T a, T b) { return !(a < b); });
  add("setp.num", [](T a, T b) { return !std::isunordered(a, b); });
  add("setp.nan", [](T a, T b) { return std::isunordered(a, b); });
  for (const std::string rounding : {"", ".rn"}) {
    add("add" + rounding, [](T a, T b) { return a + b; });
    add("sub" + rounding, [](T a, T b) { return a - b; });
    add("mul" + rounding, [](T a, T b) { return a * b; });
  }
  add("fma.rn", [](T a, T b, T c) { return std::fma(a, b, c); });
  add("div.rn", [](T a, T b) { return a / b; });
  add("rcp.rn", [](T a) { return 1 / a; });
  add("sqrt.rn", [](T a) { return std::sqrt(a); });
  add("neg", [](T a) { return -a; });
  add("abs", [](T a) { return std::abs(a); });
  add("copysign", [](T sign, T size) { return std::copysign(size, sign); });
  add("min", [](T a, T b) { return std::fmin(a, b); });
  add("max", [](T a, T b) { return std::fmax(a, b); });
  add("min.NaN", [](T a, T b) { return std::isunordered(a, b) ? a + b : std::fmin(a, b); });
  add("max.NaN", [](T a, T b) { return std::isunordered(a, b) ? a + b : std::fmax(a, b); });

  const std::string same = "." + add.type;
  add("cvt.rni" + same, [](T a) { return std::nearbyint(a); });
  add("cvt.rzi" + same, [](T a) { return std::trunc(a); });
  add("cvt.rmi" + same, [](T a) { return std::floor(a); });
  add("cvt.rpi" + same, [](T a) { return std::ceil(a); });
}

// NaN gives 0, but for the 64-bit types on either side, where it gives the top bit alone.
template <typename To, typename From>
To Saturate(From value) {
  using Limits = std::numeric_limits<To>;
  if (std::isnan(value))
    return sizeof(To) == 8 || sizeof(From) == 8 ? static_cast<To>(Word{1} << (kBits<To> - 1)) : 0;
  if (value <= static_cast<From>(Limits::min())) return Limits::min();
  return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(value);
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

void AddConversions(Table& table) {
  const Family from_single{table, "f32"};
  const Family from_double{table, "f64"};
  from_single("cvt.f64", [](float a) { return double{a}; });
  from_double("cvt.rn.f32", [](double a) { return static_cast<float>(a); });
  from_single("cvt.rn.f16", [](float a) { return Float16::Of(a); });
  from_single("cvt.rn.bf16", [](float a) { return BFloat16::Of(a); });
  Family{table, "f16"}("cvt.f32", [](uint16_t a) { return Float16::ToFloat(a); });
  Family{table, "bf16"}("cvt.f32", [](uint16_t a) { return BFloat16::ToFloat(a); });
  from_single("cvt.rn.f16x2", [](float high, float low) {
    return Word{Float16::Of(high)} << 16 | Float16::Of(low);
  });
  from_single("cvt.rn.bf16x2", [](float high, float low) {
    return Word{BFloat16::Of(high)} << 16 | BFloat16::Of(low);
  });
  // Ties go away from zero.
  from_single("cvt.rna.tf32", [](float a) {
    return std::isnan(a) ? 0x7fffffff : (ToBits(a) + 0x1000) & 0xffffe000;
  });
  ForEachInteger([&]<typename T>(T, const std::string& name) {
    const Family add{table, name};
    add("cvt.rn.f32", [](T a) { return static_cast<float>(a); });
    add("cvt.rn.f64", [](T a) { return static_cast<double>(a); });
    ForEachInteger([&]<typename To>(To, const std::string& to) {
      add("cvt." + to, [](T a) { return static_cast<To>(a); });
    });
    from_single("cvt.rzi." + name, [](float a) { return Saturate<T>(a); });
    from_double("cvt.rzi." + name, [](double a) { return Saturate<T>(a); });
  });
}

void AddAddresses(const Family& add) {
  add("cvta.global", [](Word a) { return a; });
  add("cvta.to.global", [](Word a) { return a; });
  for (const std::string shared : {"shared", "shared::cta", "shared::cluster"}) {
    add("cvta." + shared, [](Word a) { return a + WindowOf(Space::kShared); });
    add("cvta.to." + shared, [](Word a) { return a - WindowOf(Space::kShared); });
  }
  add("cvta.param", [](Word a) { return a + WindowOf(Space::kParameter); });
  add("cvta.to.param", [](Word a) { return a - WindowOf(Space::kParameter); });
  add("cvta.local", [](Word a) { return a + WindowOf(Space::kLocal); });
  add("cvta.to.local", [](Word a) { return a - WindowOf(Space::kLocal); });
}

// The same offset, in the shared memory of the block of that rank.
void AddMappings(const Family& add) {
  for (const char* name : {"mapa", "mapa.shared::cluster"}) {
    add(name, [](Word address, uint8_t rank) {
      return (address & ~(Word{0xff} << kRankShift)) | Word{rank} << kRankShift;
    });
  }
}

float Flush(float a) { return std::fpclassify(a) == FP_SUBNORMAL ? std::copysign(0.0F, a) : a; }

// These are exact, and so within the error that the manual allows.
template <typename Function>
void AddApproximation(const Family& add, const std::string& name, Function /*function*/) {
  add(name + ".approx", [](float a) { return Function()(a); });
  add(name + ".approx.ftz", [](float a) { return Flush(Function()(Flush(a))); });
}

void AddApproximations(const Family& add) {
  AddApproximation(add, "ex2", [](float a) { return std::exp2(a); });
  AddApproximation(add, "lg2", [](float a) { return std::log2(a); });
  AddApproximation(add, "rcp", [](float a) { return 1 / a; });
  AddApproximation(add, "sqrt", [](float a) { return std::sqrt(a); });
  AddApproximation(add, "rsqrt", [](float a) { return 1 / std::sqrt(a); });
  AddApproximation(add, "tanh", [](float a) { return std::tanh(a); });
  for (const char* name : {"div.approx", "div.full"})
    add(name, [](float a, float b) { return a / b; });
}

// Each nibble of `selector` picks one of the eight bytes or, with its top bit, that byte's sign.
uint32_t Permute(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selector >>= 4) {
    const auto byte = static_cast<uint8_t>((Word{high} << 32 | low) >> (8 * (selector & 7)));
    result |= ((selector & 8) != 0 ? (byte >> 7) * 0xffU : byte) << (8 * i);
  }
  return result;
}

// Most of a model's time goes here. The C library's fma is a call for each lane. The loader
// chooses a clone before ThreadSanitizer has started, which that does not survive.
#if defined(__x86_64__) && !__has_feature(thread_sanitizer)
[[gnu::target_clones("fma", "default")]]
#endif
void MultiplyAndAddLanes(const Lanes& a, const Lanes& b, const Lanes& c, Lanes& result) {
  Lanes sums;
  for (int lane = 0; lane < kWarpSize; ++lane)
    sums[lane] = ToBits(__builtin_fmaf(FromBits<float>(a[lane]), FromBits<float>(b[lane]),
                                       FromBits<float>(c[lane])));
  result = sums;
}

void MultiplyAndAdd(const Instruction& fma, Lanes* registers, Mask active) {
  const auto operand = [&](int i) -> Lanes& { return registers[fma.operands[i]]; };
  if (active == kAllLanes)
    return MultiplyAndAddLanes(operand(1), operand(2), operand(3), operand(0));
  Lanes sums;
  MultiplyAndAddLanes(operand(1), operand(2), operand(3), sums);
  ForEachLane(active, [&](int lane) { operand(0)[lane] = sums[lane]; });
}

Table MakeTable() {
  Table table;
  AddLogic({table, "pred"});
  AddBits<uint16_t>({table, "b16"});
  AddBits<uint32_t>({table, "b32"});
  AddBits<uint64_t>({table, "b64"});
  ForEachInteger([&]<typename T>(T, const char* name) {
    if constexpr (sizeof(T) > 1) AddIntegers<T>({table, name});
  });
  AddFloats<float>({table, "f32"});
  AddFloats<double>({table, "f64"});
  table["fma.rn.f32"].compute = MultiplyAndAdd;
  AddConversions(table);
  AddAddresses({table, "u64"});
  AddMappings({table, "u32"});
  AddMappings({table, "u64"});
  AddApproximations({table, "f32"});
  const Family words{table, "b32"};
  words("prmt", [](uint32_t a, uint32_t b, uint32_t c) { return Permute(a, b, c); });
  words("shf.l.wrap", [](uint32_t low, uint32_t high, uint32_t distance) {
    return (Word{high} << 32 | low) << distance % 32 >> 32;
  });
  words("shf.r.wrap", [](uint32_t low, uint32_t high, uint32_t distance) {
    return (Word{high} << 32 | low) >> distance % 32;
  });
  return table;
}

}  // namespace

Operation FindOperation(std::string_view opcode) {
  static const absl::NoDestructor<Table> kTable(MakeTable());
  const auto found = kTable->find(opcode);
  return found == kTable->end() ? Operation() : found->second;
}

}  // namespace tenon::runner::ptx
