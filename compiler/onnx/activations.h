// The activations that are both operators and attributes of the recurrent layers.

#ifndef TENON_COMPILER_ONNX_ACTIVATIONS_H_
#define TENON_COMPILER_ONNX_ACTIVATIONS_H_

#include "compiler/onnx/value.h"

namespace tenon::onnx_import {

inline Value Leaky(const Value& x, Operand slope) { return Where(x < 0, x * slope, x); }

inline Value HardSigmoid(const Value& x, double alpha, double beta) {
  return Min((x * alpha + beta).Apply("nn.relu"), 1);
}

// Below 0, exp(x) - 1 is tanh(x / 2) (exp(x) + 1), which does not cancel.
inline Value Elu(const Value& x, double alpha) {
  return Where(x < 0, (x * 0.5).Apply("tanh") * (x.Apply("exp") + 1) * alpha, x);
}

// log(1 + exp(x)), in a form that does not overflow.
inline Value Softplus(const Value& x) {
  return Max(x, 0) + x.Apply("abs").Apply("negative").Apply("exp").Apply("log1p");
}

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_ACTIVATIONS_H_
