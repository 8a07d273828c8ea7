#ifndef TENON_COMPILER_ONNX_SOURCE_NODES_H_
#define TENON_COMPILER_ONNX_SOURCE_NODES_H_

#include <string>

#include "compiler/graph/source_node.h"

namespace onnx {
class NodeProto;
}  // namespace onnx

namespace tenon::onnx_import {

// A node that has been converted. An input or an output that it leaves out is null. `prefix` comes
// before the names of its tensors, as within a function.
graph::SourceNode DescribeNode(const onnx::NodeProto& proto, std::string origin,
                               const std::string& prefix, const graph::Exprs& inputs,
                               const graph::Exprs& outputs);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_SOURCE_NODES_H_
