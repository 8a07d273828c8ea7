#include "base/dtype.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_join.h"
#include "base/coded/types.h"
#include "base/status.h"

namespace tenon {
namespace {

constexpr DType kElementTypes[] = {kBool,     kInt8,    kInt16,  kInt32,  kInt64,
                                   kUInt8,    kUInt16,  kUInt32, kUInt64, kFloat16,
                                   kBFloat16, kFloat32, kFloat64};

constexpr DType kCodedTypes[] = {kInt2,           kInt4,         kUInt2,          kUInt4,
                                 kFloat4E2M1Fn,   kFloat8E4M3Fn, kFloat8E4M3Fnuz, kFloat8E5M2,
                                 kFloat8E5M2Fnuz, kFloat8E8M0Fnu};

std::string_view KindName(DType::Kind kind) {
  switch (kind) {
    case DType::Kind::kBool:
      return "bool";
    case DType::Kind::kInt:
      return "int";
    case DType::Kind::kUInt:
      return "uint";
    case DType::Kind::kFloat:
      return "float";
    case DType::Kind::kBFloat:
      return "bfloat";
    case DType::Kind::kHandle:
      return "handle";
    case DType::Kind::kE4M3Fn:
      return "float8_e4m3fn";
    case DType::Kind::kE4M3Fnuz:
      return "float8_e4m3fnuz";
    case DType::Kind::kE5M2:
      return "float8_e5m2";
    case DType::Kind::kE5M2Fnuz:
      return "float8_e5m2fnuz";
    case DType::Kind::kE8M0Fnu:
      return "float8_e8m0fnu";
    case DType::Kind::kE2M1Fn:
      return "float4_e2m1fn";
  }
}

// Rounds to a binary format with this many significant bits and this largest exponent.
double RoundToFormat(double value, int precision, int max_exponent) {
  if (!std::isfinite(value) || value == 0) return value;
  const int unit = std::max(std::ilogb(value), 1 - max_exponent) - (precision - 1);
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -unit)), unit);
  if (std::abs(rounded) < std::ldexp(1.0, max_exponent + 1)) return rounded;
  return std::copysign(std::numeric_limits<double>::infinity(), value);
}

}  // namespace

std::string DType::name() const {
  std::string name(is_bool() && lanes != 1 ? "uint1" : KindName(kind));
  if (!is_bool() && kind < Kind::kHandle) absl::StrAppend(&name, int{bits});
  if (lanes != 1) absl::StrAppend(&name, "x", lanes);
  return name;
}

absl::StatusOr<DType> ParseDType(std::string_view name) {
  TENON_ASSIGN_OR_RETURN(const DType dtype, ParseAnyDType(name));
  if (!dtype.is_coded()) return dtype;
  return InputError("the dtype ", name, " is only for the tensors of an ONNX model; a graph or a ",
                    "kernel holds its codes as uint8");
}

absl::StatusOr<DType> ParseAnyDType(std::string_view name) {
  for (const DType dtype : kElementTypes) {
    if (dtype.name() == name) return dtype;
  }
  for (const DType dtype : kCodedTypes) {
    if (dtype.name() == name) return dtype;
  }
  return InputError("unknown dtype \"", name, "\"; the dtypes are ",
                    absl::StrJoin(kElementTypes, ", "));
}

double RoundTo(DType dtype, double value) {
  if (dtype.is_coded()) return FormatOf(dtype).ValueOf(FormatOf(dtype).CodeOf(value));
  if (dtype.bits == 64) return value;
  if (dtype.bits == 32) return static_cast<float>(value);
  return dtype.kind == DType::Kind::kBFloat ? RoundToFormat(value, 8, 127)
                                            : RoundToFormat(value, 11, 15);
}

int64_t WrapTo(DType dtype, int64_t value) {
  if (dtype.is_bool()) return value != 0 ? 1 : 0;
  const int spare = 64 - dtype.bits;
  const uint64_t shifted = static_cast<uint64_t>(value) << spare;
  return dtype.is_signed() ? static_cast<int64_t>(shifted) >> spare
                           : static_cast<int64_t>(shifted >> spare);
}

}  // namespace tenon
