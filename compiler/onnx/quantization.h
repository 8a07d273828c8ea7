// The formulas of quantisation. A back end finds products of bytes by these spellings.

#ifndef TENON_COMPILER_ONNX_QUANTIZATION_H_
#define TENON_COMPILER_ONNX_QUANTIZATION_H_

#include <string_view>

#include "compiler/onnx/node.h"

namespace tenon::onnx_import {

// A scale or a zero point, for the whole of `x`, for each position along the node's axis, or for
// each block there.
Value Spread(Node& node, const Value& parameter, const Value& x);

// The dtype that an attribute names, unless that is 0 or left out.
absl::StatusOr<DType> DTypeOr(Node& node, std::string_view attribute, DType fallback);

// A scale or a zero point as a scalar, or as a vector for the axis that has `after` others behind
// it.
Value Along(const Value& parameter, int64_t after);

// `x - zero`, as int32.
Value Centred(const Value& x, const Value& zero);

// `(x - zero) * scale`, as float32.
Value Dequantized(const Value& x, const Value& scale, const Value& zero);

struct Blocks {
  int64_t axis;
  int64_t size;
  int64_t bits;  // That the integers need: 2, 4 or 8.
};

// The same for int8 or uint8, with a scale for each block, in the dtype of the scales. `zeros` is a
// scalar or has their shape. A product keeps such weights in their own bits.
Value DequantizedBlocks(const Value& x, const Value& scales, const Value& zeros,
                        const Blocks& blocks);

// A float that is already divided by its scale, as the nearest integer of the zero point's dtype.
Value Quantized(const Value& quotient, const Value& zero);

// DequantizeLinear, on integers that were stored in so many bits.
Built DequantizeIntegers(Node& node, int64_t bits);

// What DynamicQuantizeLinear gives.
struct DynamicBytes {
  explicit DynamicBytes(const Value& x);

  Value scale;
  Value zero;
  Value bytes;

 private:
  DynamicBytes(const Value& x, const Value& least);
};

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_QUANTIZATION_H_
