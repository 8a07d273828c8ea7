#ifndef TENON_COMPILER_ONNX_RECURRENT_H_
#define TENON_COMPILER_ONNX_RECURRENT_H_

#include <functional>

#include "compiler/onnx/node.h"

namespace tenon::onnx_import {

// Multiplies a recurrent layer's input, as [steps * batch, features], by its weights W. It gives
// [steps * batch, directions * gates * size].
using InputProduct = std::function<Value(const Value& rows)>;

// ONNX's LSTM, for a node that leaves out W.
Built LstmWithProduct(Node& node, const InputProduct& product);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_RECURRENT_H_
