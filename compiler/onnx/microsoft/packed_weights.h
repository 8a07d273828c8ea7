// Weights of two, four or eight bits, with a scale and a zero point for each block of a row.

#ifndef TENON_COMPILER_ONNX_MICROSOFT_PACKED_WEIGHTS_H_
#define TENON_COMPILER_ONNX_MICROSOFT_PACKED_WEIGHTS_H_

#include <cstdint>
#include <optional>

#include "compiler/onnx/value.h"

namespace tenon::onnx_import::microsoft {

// All its tensors have the same leading axes, which count the rows.
struct PackedWeights {
  int64_t bits;
  int64_t block_size;
  // uint8 of [..., bytes]. The first of a byte's weights is in its lowest bits.
  Value bytes;
  // [..., blocks]
  Value scales;
  // uint8 that is packed as the weights are, or floats of [..., blocks]. By default they are the
  // middle of the range.
  std::optional<Value> zeros;
  // The block of each column, if the blocks are not runs of columns.
  std::optional<Value> column_blocks;
};

// The first `columns` weights of each row, in the dtype of the scales.
Value Unpack(const PackedWeights& weights, int64_t columns);

}  // namespace tenon::onnx_import::microsoft

#endif  // TENON_COMPILER_ONNX_MICROSOFT_PACKED_WEIGHTS_H_
