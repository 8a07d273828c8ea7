// Operators that are written in ONNX itself: a model's local functions, and those of the standard.

#ifndef TENON_COMPILER_ONNX_FUNCTIONS_H_
#define TENON_COMPILER_ONNX_FUNCTIONS_H_

#include <cstdint>
#include <string_view>

#include "compiler/graph/expr.h"

namespace onnx {
class FunctionProto;
class ModelProto;
class NodeProto;
}  // namespace onnx

namespace tenon::onnx_import {

inline bool IsStandardDomain(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}

// Null if the model defines none for this node.
const onnx::FunctionProto* FindLocalFunction(const onnx::ModelProto& model,
                                             const onnx::NodeProto& node);

// Whether two opsets have one definition of the node's operator.
bool MeansTheSame(const onnx::NodeProto& node, int64_t opset, int64_t other);

bool HasStandardFunction(const onnx::NodeProto& node, int64_t opset);

// The body for a node with these inputs, of which those that it leaves out are null.
absl::StatusOr<onnx::FunctionProto> StandardFunction(const onnx::NodeProto& node, int64_t opset,
                                                     const graph::Exprs& inputs);

// For a node with a standard function, the input whose element type an output shares. Null if there
// is none.
graph::Expr InputWithTypeOfOutput(const onnx::NodeProto& node, int64_t opset,
                                  const graph::Exprs& inputs, size_t output);

// Puts the node's attributes, or else the function's defaults, wherever the body refers to them.
absl::Status BindAttributes(const onnx::NodeProto& node, onnx::FunctionProto& function);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_FUNCTIONS_H_
