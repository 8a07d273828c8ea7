// An ONNX model and the files of its external weights. The server does the import.

#ifndef TENON_CLIENT_ONNX_MODEL_H_
#define TENON_CLIENT_ONNX_MODEL_H_

#include <string>

#include "absl/status/statusor.h"
#include "client/model.h"

namespace tenon {

// An external file that is missing, too short or outside the model's folder is an input error that
// names the tensor.
absl::StatusOr<Model> LoadOnnxModel(const std::string& path);

}  // namespace tenon

#endif  // TENON_CLIENT_ONNX_MODEL_H_
