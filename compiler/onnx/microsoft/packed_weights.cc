#include "compiler/onnx/microsoft/packed_weights.h"

#include "compiler/onnx/coded.h"
#include "compiler/onnx/quantization.h"

namespace tenon::onnx_import::microsoft {

Value Unpack(const PackedWeights& weights, int64_t columns) {
  const Value& scales = weights.scales;
  Value zeros = weights.bytes.Like(Real(1 << (weights.bits - 1)));
  if (weights.zeros) zeros = *weights.zeros;
  if (weights.zeros && zeros.dtype() == kUInt8)
    zeros = BitFields(zeros, weights.bits).Part(-1, 0, scales.extent(-1));
  const Value codes = BitFields(weights.bytes, weights.bits).Part(-1, 0, columns);
  if (!weights.column_blocks)
    return DequantizedBlocks(codes, scales, zeros, {-1, weights.block_size, weights.bits});
  const auto by_column = [&](const Value& values) {
    return values.rank() == 0 ? values
                              : values.Apply("take", {*weights.column_blocks}, {{"axis", -1}});
  };
  return DequantizedBlocks(codes, by_column(scales), by_column(zeros), {-1, 1, weights.bits});
}

}  // namespace tenon::onnx_import::microsoft
