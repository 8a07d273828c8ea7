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

// Returns the model's opset. It is an error, which lists them all, if the model has operators that
// are not supported. So is an opset or an IR version whose meaning is not known.
absl::StatusOr<int64_t> Survey(const onnx::ModelProto& model);

int64_t OpsetOf(const onnx::FunctionProto& function, int64_t fallback);

// The node's name, as text. Exporters may leave a node unnamed, but not its outputs.
std::string OriginOf(const onnx::NodeProto& node);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_SURVEY_H_
