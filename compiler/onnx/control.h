#ifndef TENON_COMPILER_ONNX_CONTROL_H_
#define TENON_COMPILER_ONNX_CONTROL_H_

// What the converters of operators with subgraphs share.

#include <string_view>

#include "compiler/onnx/node.h"

namespace tenon::onnx_import {

// The attribute `name`, which must be a graph with so many inputs and outputs.
absl::StatusOr<Subgraph> FindSubgraph(Node& node, std::string_view name, int64_t inputs,
                                      int64_t outputs);

// Its outputs. An error goes to the node.
Values Call(Node& node, const Subgraph& graph, const Values& inputs);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_CONTROL_H_
