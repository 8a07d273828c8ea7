// ONNX asks for nodes in topological order, and tools that edit a graph often append theirs.

#ifndef TENON_COMPILER_ONNX_SORT_NODES_H_
#define TENON_COMPILER_ONNX_SORT_NODES_H_

#include "absl/status/status.h"

namespace onnx {
class ModelProto;
}  // namespace onnx

namespace tenon::onnx_import {

// Puts each node after those whose outputs it or its subgraphs read, in every graph and function.
// Nodes that are in such an order already stay in it. A cycle is an input error that lists it.
absl::Status SortNodes(onnx::ModelProto& model);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_SORT_NODES_H_
