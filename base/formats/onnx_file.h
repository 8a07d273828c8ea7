// The bytes of an .onnx file, which the importer and the client both read. They are not trusted.

#ifndef TENON_BASE_FORMATS_ONNX_FILE_H_
#define TENON_BASE_FORMATS_ONNX_FILE_H_

#include <map>
#include <string_view>

#include "absl/status/statusor.h"

namespace onnx {
class ModelProto;
class TensorProto;
}  // namespace onnx

namespace tenon {

// The raw_data of some tensors, where it lies in the file. Each has the size that its type needs.
using RawWeights = std::map<const onnx::TensorProto*, std::string_view>;

// The data of the main graph's large initializers is not copied into `model`, and is returned.
// The error says what the bytes are instead: nothing, a Git LFS pointer, an HTML page, the start of
// a model, or something else. The caller adds the file's name.
absl::StatusOr<RawWeights> ParseOnnxModel(std::string_view bytes, onnx::ModelProto& model);

}  // namespace tenon

#endif  // TENON_BASE_FORMATS_ONNX_FILE_H_
