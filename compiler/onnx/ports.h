#ifndef TENON_COMPILER_ONNX_PORTS_H_
#define TENON_COMPILER_ONNX_PORTS_H_

// A model's inputs and outputs as the tensors of its artifact. A sequence is the two of
// base/formats/sequence_ports.h, and an optional is its content.

#include <map>
#include <string>
#include <vector>

#include "compiler/graph/inputs.h"
#include "compiler/onnx/value.h"

namespace onnx {
class GraphProto;
}  // namespace onnx

namespace tenon::onnx_import {

using NamedValues = std::map<std::string, Value>;

absl::StatusOr<std::vector<graph::DeclaredInput>> DeclareInputs(const onnx::GraphProto& graph);

// Puts each sequence among the inputs in the place of its tensors.
absl::Status GatherSequences(const onnx::GraphProto& graph, NamedValues& inputs);

// Each once, in order.
absl::StatusOr<std::vector<std::string>> OutputNames(const onnx::GraphProto& graph);

// The tensors of those names, from a value for each output of the graph.
absl::StatusOr<Values> OutputTensors(const onnx::GraphProto& graph, const Values& outputs);

// Whether no such value contradicts the rank that the graph states for it.
bool HaveDeclaredRanks(const onnx::GraphProto& graph, const Values& outputs);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_PORTS_H_
