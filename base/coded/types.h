// How the dtypes that are only for storage (see DType::is_coded) spell their numbers.

#ifndef TENON_BASE_CODED_TYPES_H_
#define TENON_BASE_CODED_TYPES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/tensor.h"

namespace tenon {

// A float of 8 bits or fewer. Its code is a sign, if it has one, an exponent and a mantissa. An
// exponent of 0 is for subnormal numbers, if there is a mantissa.
struct FloatFormat {
  double ValueOf(uint8_t code) const;
  // The nearest, with ties to even. What is too large gets `overflow`.
  uint8_t CodeOf(double value) const;

  bool has_infinity() const { return overflow > largest && overflow != nan; }
  bool has_negative_zero() const { return sign != 0 && nan != sign; }

  DType dtype;
  int mantissa_bits;
  int bias;
  uint8_t sign;     // The mask of that bit, or 0.
  uint8_t largest;  // The code of the largest finite number.
  // These two are of positive numbers. The first is infinity, or else NaN, or else `largest`.
  uint8_t overflow;
  std::optional<uint8_t> nan;  // If there is none, NaN becomes -0.
};

// For a dtype that is a float and is coded.
const FloatFormat& FormatOf(DType dtype);

// Files and DLPack pack the elements of under a byte, the first in the lowest bits, and fill the
// last byte with zeros. For any other type, these three are the bytes as a Tensor has them.
int64_t PackedSize(const TensorType& type);
std::string Pack(const Tensor& tensor);
// `bytes` must have that size.
Tensor Unpack(TensorType type, std::string_view bytes);

// The type by which a graph and the VM know a tensor: uint8 in place of a coded dtype.
inline TensorType TypeOfCodes(TensorType type) {
  if (type.dtype.is_coded()) type.dtype = kUInt8;
  return type;
}

}  // namespace tenon

#endif  // TENON_BASE_CODED_TYPES_H_
