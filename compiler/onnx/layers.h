// What other families take from the products and the windows.

#ifndef TENON_COMPILER_ONNX_LAYERS_H_
#define TENON_COMPILER_ONNX_LAYERS_H_

#include "compiler/onnx/node.h"

namespace tenon::onnx_import {

// As NumPy's.
Value MatMul(const Value& a, const Value& b);

// With the node's attributes, and no bias. Of halves it is float32 if a bias is to be added.
Value Convolve(Node& node, const Value& x, const Value& weight);

// A vector with one value for each channel, shaped to broadcast over `x`.
inline Value PerChannel(const Value& values, const Value& x) {
  return values.Reshape({values.count()}).Widen(x.rank() - 2);
}

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_LAYERS_H_
