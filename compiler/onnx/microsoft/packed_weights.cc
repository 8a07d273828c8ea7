#include "compiler/onnx/microsoft/packed_weights.h"

#include "compiler/onnx/coded.h"

namespace tenon::onnx_import::microsoft {

Value Unpack(const PackedWeights& weights, int64_t columns) {
  const Value scales = weights.scales.Promote();
  const DType dtype = scales.dtype();
  const Extent blocks = scales.extent(-1);
  Value zeros = scales.Like(Real(1 << (weights.bits - 1)));
  if (weights.zeros) {
    const bool is_packed = weights.zeros->dtype() == kUInt8;
    zeros =
        (is_packed ? BitFields(*weights.zeros, weights.bits).Part(-1, 0, blocks) : *weights.zeros)
            .Cast(dtype);
  }
  const Value codes = BitFields(weights.bytes, weights.bits).Cast(dtype);
  if (weights.column_blocks) {
    const auto by_column = [&](const Value& values) {
      return values.rank() == 0 ? values
                                : values.Apply("take", {*weights.column_blocks}, {{"axis", -1}});
    };
    return ((codes.Part(-1, 0, columns) - by_column(zeros)) * by_column(scales))
        .Cast(weights.scales.dtype());
  }
  const Extent whole = blocks * weights.block_size;
  const Value by_block =
      codes.Pad(-1, 0, whole - codes.extent(-1)).Regroup(-1, 1, {blocks, weights.block_size});
  return ((by_block - zeros.Widen(1)) * scales.Widen(1))
      .Regroup(-2, 2, {whole})
      .Part(-1, 0, columns)
      .Cast(weights.scales.dtype());
}

}  // namespace tenon::onnx_import::microsoft
