#include "base/coded/types.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "absl/log/check.h"

namespace tenon {
namespace {

constexpr FloatFormat kFormats[] = {
    {kFloat8E4M3Fn, 3, 7, 0x80, 0x7e, 0x7f, 0x7f},
    {kFloat8E4M3Fnuz, 3, 8, 0x80, 0x7f, 0x80, 0x80},
    {kFloat8E5M2, 2, 15, 0x80, 0x7b, 0x7c, 0x7e},
    {kFloat8E5M2Fnuz, 2, 16, 0x80, 0x7f, 0x80, 0x80},
    {kFloat8E8M0Fnu, 0, 127, 0, 0xfe, 0xff, 0xff},
    {kFloat4E2M1Fn, 1, 1, 0x8, 0x7, 0x7, std::nullopt},
};

int MaskOf(DType dtype) { return (1 << dtype.bits) - 1; }

}  // namespace

double FloatFormat::ValueOf(uint8_t code) const {
  const int size = code & MaskOf(dtype) & ~sign;
  const double direction = (code & sign) != 0 ? -1 : 1;
  if (has_infinity() && size == overflow)
    return direction * std::numeric_limits<double>::infinity();
  if (size > largest || code == nan) return std::numeric_limits<double>::quiet_NaN();
  if (mantissa_bits == 0) return std::ldexp(1, size - bias);
  const int binade = std::max((size >> mantissa_bits) - 1, 0);
  return direction *
         std::ldexp(size - (binade << mantissa_bits), binade + 1 - bias - mantissa_bits);
}

uint8_t FloatFormat::CodeOf(double value) const {
  if (std::isnan(value)) return nan.value_or(sign);
  const double size = std::min(std::abs(value), 2 * ValueOf(largest));
  const int first = mantissa_bits == 0 ? 0 : 1;  // The exponent field of the least normal number.
  const int exponent = std::max(size == 0 ? -bias : std::ilogb(size), first - bias);
  const int steps = static_cast<int>(std::nearbyint(std::ldexp(size, mantissa_bits - exponent)));
  const int code = std::max((exponent + bias - 1) * (1 << mantissa_bits) + steps, 0);
  const bool is_negative = std::signbit(value) && (code > 0 || has_negative_zero());
  return static_cast<uint8_t>((code > largest ? overflow : code) | (is_negative ? sign : 0));
}

const FloatFormat& FormatOf(DType dtype) {
  const FloatFormat* found = std::ranges::find(kFormats, dtype, &FloatFormat::dtype);
  CHECK(found != std::end(kFormats)) << dtype;
  return *found;
}

int64_t PackedSize(const TensorType& type) {
  return (type.element_count() * type.dtype.bits + 7) / 8;
}

std::string Pack(const Tensor& tensor) {
  const int bits = tensor.dtype().bits;
  if (bits >= 8) return std::string(tensor.bytes());
  std::string packed(PackedSize(tensor.type()), '\0');
  int64_t place = 0;
  for (const char code : tensor.bytes()) {
    char& byte = packed[place / 8];
    byte = static_cast<char>(byte | (code & MaskOf(tensor.dtype())) << place % 8);
    place += bits;
  }
  return packed;
}

Tensor Unpack(TensorType type, std::string_view bytes) {
  CHECK_EQ(std::ssize(bytes), PackedSize(type));
  if (type.dtype.bits >= 8) return {std::move(type), std::string(bytes)};
  std::string codes(type.bytes(), '\0');
  int64_t place = 0;
  for (char& code : codes) {
    code = static_cast<char>(bytes[place / 8] >> place % 8 & MaskOf(type.dtype));
    place += type.dtype.bits;
  }
  return {std::move(type), std::move(codes)};
}

}  // namespace tenon
