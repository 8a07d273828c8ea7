// Quantised inputs and outputs, by the steps of the standard operators.

#ifndef TENON_COMPILER_ONNX_MICROSOFT_QUANTIZED_H_
#define TENON_COMPILER_ONNX_MICROSOFT_QUANTIZED_H_

#include <cstdint>
#include <optional>

#include "compiler/onnx/node.h"

namespace tenon::onnx_import::microsoft {

// A tensor of bytes, which stands for (values - zero) * scale.
struct QuantizedTensor {
  // From a node's inputs, of which the zero point may be left out.
  static QuantizedTensor FromInputs(Node& node, size_t values, size_t scale, size_t zero);

  Value values;
  Value scale;
  std::optional<Value> zero;
};

// By the range of `x`, as DynamicQuantizeLinear does.
QuantizedTensor QuantizeDynamically(Node& node, const Value& x);

// It has one scale and zero point. With an axis, it may have one for each position along that.
Value Dequantize(Node& node, const QuantizedTensor& x, std::optional<int64_t> axis = std::nullopt);

// By one scale and zero point, which are inputs of the node. Without the latter, it gives `dtype`.
Value Quantize(Node& node, const Value& x, size_t scale, size_t zero, DType dtype);

// The product of the integers, scaled to float32. `a` has one zero point, and `b` may have one for
// each column. The scales broadcast over the product.
Value ScaledProduct(Node& node, const QuantizedTensor& a, const QuantizedTensor& b);

}  // namespace tenon::onnx_import::microsoft

#endif  // TENON_COMPILER_ONNX_MICROSOFT_QUANTIZED_H_
