// What can be said of a model before any node is converted.

#ifndef TENON_COMPILER_ONNX_SURVEY_H_
#define TENON_COMPILER_ONNX_SURVEY_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"

namespace onnx {
class FunctionProto;
class ModelProto;
class NodeProto;
}  // namespace onnx

namespace tenon::onnx_import {

struct Findings {
  int64_t opset = 0;
  // An error that lists the model's operators that are not supported, if it has any.
  absl::Status missing_operators;
};

// It is an error if the model has an opset or an IR version whose meaning is not known.
absl::StatusOr<Findings> Survey(const onnx::ModelProto& model);

// For a node that calls none of the model's own functions.
bool IsSupported(const onnx::NodeProto& node, int64_t opset);

int64_t OpsetOf(const onnx::FunctionProto& function, int64_t fallback);

// The node's name, as text. Exporters may leave a node unnamed, but not its outputs.
std::string OriginOf(const onnx::NodeProto& node);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_SURVEY_H_
