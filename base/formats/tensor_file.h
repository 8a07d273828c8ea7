// Tensor files, told apart by their extension in any case. Errors are input errors that name the
// file.

#ifndef TENON_BASE_FORMATS_TENSOR_FILE_H_
#define TENON_BASE_FORMATS_TENSOR_FILE_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/tensor.h"

namespace tenon {

// Reads .npy, .npz, .safetensors or .pb, an ONNX TensorProto. The tensor of a .npy has no name.
absl::StatusOr<std::vector<NamedTensor>> ReadTensorFile(const std::string& path);

struct NamedType {
  std::string name;
  TensorType type;
};

// The arrays of a .npz, from their headers. A small file may inflate to gigabytes, so a caller that
// knows what it needs looks at their types first.
absl::StatusOr<std::vector<NamedType>> ListNpz(const std::string& path);

// One array of a .npz. The others are not inflated.
absl::StatusOr<Tensor> ReadNpzArray(const std::string& path, const std::string& name);

// Whether WriteTensorFile knows the format of `path`, and can make a file there.
absl::Status CheckTensorFileWritable(const std::string& path);

// Writes .npz or .safetensors. A name may repeat only with an equal tensor, which is written once.
absl::Status WriteTensorFile(const std::string& path, const std::vector<NamedTensor>& tensors);

}  // namespace tenon

#endif  // TENON_BASE_FORMATS_TENSOR_FILE_H_
