// Element types.

#ifndef TENON_BASE_DTYPE_H_
#define TENON_BASE_DTYPE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace tenon {

// The type of a tensor's element or, with several lanes, of a vector in the loop IR.
struct DType {
  enum class Kind : uint8_t {
    kBool,
    kInt,
    kUInt,
    kFloat,
    kBFloat,
    kHandle,
    // The floats of 8 bits or fewer.
    kE4M3Fn,
    kE4M3Fnuz,
    kE5M2,
    kE5M2Fnuz,
    kE8M0Fnu,
    kE2M1Fn,
  };

  Kind kind = Kind::kFloat;
  uint8_t bits = 32;  // A bool is stored in 8.
  uint16_t lanes = 1;

  constexpr bool is_bool() const { return kind == Kind::kBool; }
  constexpr bool is_signed() const { return kind == Kind::kInt; }
  constexpr bool is_integer() const { return kind == Kind::kInt || kind == Kind::kUInt; }
  constexpr bool is_float() const { return kind >= Kind::kFloat && kind != Kind::kHandle; }
  constexpr bool is_half() const { return is_float() && bits == 16; }
  // Whether it is only for storage, as the 8-bit floats and the types of under a byte are. Ports
  // and files may have such a type. A graph has only its elements' codes, each in the low bits of a
  // uint8.
  constexpr bool is_coded() const { return bits < 8 || kind > Kind::kHandle; }
  constexpr int64_t bytes() const { return (int64_t{bits} + 7) / 8 * lanes; }

  constexpr DType element() const { return {kind, bits, 1}; }
  constexpr DType WithLanes(int64_t count) const {
    return {kind, bits, static_cast<uint16_t>(count)};
  }

  // "float32", or "float32x8" for a vector. A vector of bools is of "uint1".
  std::string name() const;

  bool operator==(const DType&) const = default;

  template <typename Sink>
  friend void AbslStringify(Sink& sink, DType dtype) {
    sink.Append(dtype.name());
  }
};

inline constexpr DType kBool{DType::Kind::kBool, 8};
inline constexpr DType kInt8{DType::Kind::kInt, 8};
inline constexpr DType kInt16{DType::Kind::kInt, 16};
inline constexpr DType kInt32{DType::Kind::kInt, 32};
inline constexpr DType kInt64{DType::Kind::kInt, 64};
inline constexpr DType kUInt8{DType::Kind::kUInt, 8};
inline constexpr DType kUInt16{DType::Kind::kUInt, 16};
inline constexpr DType kUInt32{DType::Kind::kUInt, 32};
inline constexpr DType kUInt64{DType::Kind::kUInt, 64};
inline constexpr DType kFloat16{DType::Kind::kFloat, 16};
inline constexpr DType kBFloat16{DType::Kind::kBFloat, 16};
inline constexpr DType kFloat32{DType::Kind::kFloat, 32};
inline constexpr DType kFloat64{DType::Kind::kFloat, 64};
inline constexpr DType kInt2{DType::Kind::kInt, 2};
inline constexpr DType kInt4{DType::Kind::kInt, 4};
inline constexpr DType kUInt2{DType::Kind::kUInt, 2};
inline constexpr DType kUInt4{DType::Kind::kUInt, 4};
inline constexpr DType kFloat4E2M1Fn{DType::Kind::kE2M1Fn, 4};
inline constexpr DType kFloat8E4M3Fn{DType::Kind::kE4M3Fn, 8};
inline constexpr DType kFloat8E4M3Fnuz{DType::Kind::kE4M3Fnuz, 8};
inline constexpr DType kFloat8E5M2{DType::Kind::kE5M2, 8};
inline constexpr DType kFloat8E5M2Fnuz{DType::Kind::kE5M2Fnuz, 8};
inline constexpr DType kFloat8E8M0Fnu{DType::Kind::kE8M0Fnu, 8};
// A pointer or a string of the loop IR. No tensor holds it.
inline constexpr DType kHandle{DType::Kind::kHandle, 64};

// The element type with this name, which is not coded. Any other name is an input error that lists
// them.
absl::StatusOr<DType> ParseDType(std::string_view name);
// Likewise, but it may be coded.
absl::StatusOr<DType> ParseAnyDType(std::string_view name);

// The nearest value of the floating-point type `dtype`, ties to even.
double RoundTo(DType dtype, double value);

// `value` wrapped to the width of the integer type `dtype`; for bool, whether it is not zero.
// uint64 keeps its bit pattern.
int64_t WrapTo(DType dtype, int64_t value);

}  // namespace tenon

#endif  // TENON_BASE_DTYPE_H_
