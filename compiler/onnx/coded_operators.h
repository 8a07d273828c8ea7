#ifndef TENON_COMPILER_ONNX_CODED_OPERATORS_H_
#define TENON_COMPILER_ONNX_CODED_OPERATORS_H_

// ONNX's operators on the tensors of coded.h. Most are the ordinary converter, between taking the
// labels off and putting them on again.

#include "compiler/onnx/node.h"

namespace tenon::onnx_import {

// `converter.convert(node)`, for a node that may read or make coded tensors. One whose operator has
// no meaning for them is refused.
Built ConvertWithCodes(const Converter& converter, Node& node);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_CODED_OPERATORS_H_
