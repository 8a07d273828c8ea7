#ifndef TENON_COMPILER_ONNX_ML_CONVERTERS_H_
#define TENON_COMPILER_ONNX_ML_CONVERTERS_H_

// The operators of the domain ai.onnx.ml. Where its specification is silent, they do as ONNX
// Runtime does.

#include "compiler/onnx/node.h"

namespace tenon::onnx_import {

Converters FeatureConverters();
Converters LinearModelConverters();
Converters SupportVectorConverters();
Converters TreeConverters();

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_ML_CONVERTERS_H_
