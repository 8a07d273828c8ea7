// The operations on integers, bits, predicates and addresses.

#include <algorithm>
#include <bit>
#include <type_traits>
#include <utility>

#include "runner/devices/cuda/emulator/operation_table.h"

namespace tenon::runner::ptx {
namespace {

void AddLogic(const Family& add) {
  AddUntyped(add);
  add("and", [](Word a, Word b) { return a & b; });
  add("or", [](Word a, Word b) { return a | b; });
  add("xor", [](Word a, Word b) { return a ^ b; });
  add("not", [](Word a) { return ~a; });
}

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
  add("exch", [](Word /*old*/, Word wanted) { return wanted; });
  // Each has a twin that gives the carry flag, which for a subtraction is the borrow.
  add("addc", [](Word a, Word b, bool carry) { return a + b + carry; });
  add("subc", [](Word a, Word b, bool borrow) { return a - b - borrow; });
  add("carry.addc",
      [](T a, T b, bool carry) { return (__int128{a} + b + carry) >> kBits<T> != 0; });
  add("carry.subc", [](T a, T b, bool borrow) { return __int128{a} - b - borrow < 0; });
  add("popc", [](T a) { return std::popcount(a); });
  add("clz", [](T a) { return std::countl_zero(a); });
  add("brev", [](T a) { return __builtin_bitreverse64(a) >> (64 - kBits<T>); });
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
  add("sad", [](T a, T b, Word c) { return c + ToBits(std::max(a, b)) - ToBits(std::min(a, b)); });
  // The highest bit that differs from the sign, or else -1.
  const auto highest = [](T a) -> int {
    return std::bit_width(ToBits(std::cmp_less(a, 0) ? static_cast<T>(~a) : a)) - 1;
  };
  add("bfind", highest);
  add("bfind.shiftamt", [](T a) {
    const int place = decltype(highest)()(a);
    return place < 0 ? place : static_cast<int>(kBits<T>) - 1 - place;
  });
  add("bfe", [](T a, uint8_t start, uint8_t length) -> Word {
    if (length == 0) return 0;
    const uint32_t unused = kBits<T> - std::min<uint32_t>(length, kBits<T>);
    return ShiftRight(static_cast<T>(ShiftRight(a, start) << unused), unused);
  });
}

void AddAddresses(const Family& add) {
  add("cvta.global", [](Word a) { return a; });
  add("cvta.to.global", [](Word a) { return a; });
  for (const std::string shared : {"shared", "shared::cta", "shared::cluster"}) {
    add("cvta." + shared, [](Word a) { return a + WindowOf(Space::kShared); });
    add("cvta.to." + shared, [](Word a) { return a - WindowOf(Space::kShared); });
  }
  add("cvta.const", [](Word a) { return a; });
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

// Each nibble of `selector` picks one of the eight bytes or, with its top bit, that byte's sign.
uint32_t Permute(uint32_t low, uint32_t high, uint32_t selector) {
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selector >>= 4) {
    const auto byte = static_cast<uint8_t>((Word{high} << 32 | low) >> (8 * (selector & 7)));
    result |= ((selector & 8) != 0 ? (byte >> 7) * 0xffU : byte) << (8 * i);
  }
  return result;
}

// Bit `4a + 2b + c` of `truth` is the result for the bits a, b and c.
uint32_t LookUp(uint32_t a, uint32_t b, uint32_t c, uint32_t truth) {
  uint32_t result = 0;
  for (int row = 0; row < 8; ++row) {
    if ((truth >> row & 1) != 0)
      result |= ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
  }
  return result;
}

template <typename Left, typename Right>
void AddDotProduct(Table& table, const std::string& left, const std::string& right) {
  Family{table, right}("dp4a." + left, [](Word a, Word b, Word sum) {
    for (int shift = 0; shift < 32; shift += 8)
      sum += static_cast<Left>(a >> shift) * static_cast<Right>(b >> shift);
    return sum;
  });
}

void AddWords(Table& table) {
  const Family add{table, "b32"};
  add("prmt", [](uint32_t a, uint32_t b, uint32_t c) { return Permute(a, b, c); });
  add("lop3",
      [](uint32_t a, uint32_t b, uint32_t c, uint32_t truth) { return LookUp(a, b, c, truth); });
  add("shf.l.wrap", [](uint32_t low, uint32_t high, uint32_t distance) {
    return (Word{high} << 32 | low) << distance % 32 >> 32;
  });
  add("shf.r.wrap", [](uint32_t low, uint32_t high, uint32_t distance) {
    return (Word{high} << 32 | low) >> distance % 32;
  });
  add("shf.l.clamp", [](uint32_t low, uint32_t high, uint32_t distance) {
    return (Word{high} << 32 | low) << std::min(distance, 32U) >> 32;
  });
  add("shf.r.clamp", [](uint32_t low, uint32_t high, uint32_t distance) {
    return (Word{high} << 32 | low) >> std::min(distance, 32U);
  });
  const Family count{table, "u32"};
  count("inc", [](uint32_t old, uint32_t last) { return old >= last ? 0 : old + 1; });
  count("dec", [](uint32_t old, uint32_t last) { return old == 0 || old > last ? last : old - 1; });
  AddDotProduct<int8_t, int8_t>(table, "s32", "s32");
  AddDotProduct<int8_t, uint8_t>(table, "s32", "u32");
  AddDotProduct<uint8_t, int8_t>(table, "u32", "s32");
  AddDotProduct<uint8_t, uint8_t>(table, "u32", "u32");
}

}  // namespace

void AddIntegerOperations(Table& table) {
  AddLogic({table, "pred"});
  AddBits<uint16_t>({table, "b16"});
  AddBits<uint32_t>({table, "b32"});
  AddBits<uint64_t>({table, "b64"});
  ForEachInteger([&]<typename T>(T, const char* name) {
    if constexpr (sizeof(T) > 1) AddIntegers<T>({table, name});
  });
  AddWords(table);
  AddAddresses({table, "u64"});
  AddMappings({table, "u32"});
  AddMappings({table, "u64"});
}

}  // namespace tenon::runner::ptx
