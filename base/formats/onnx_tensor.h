// ONNX's tensors, which the importer and the client both read. Nothing here is trusted.

#ifndef TENON_BASE_FORMATS_ONNX_TENSOR_H_
#define TENON_BASE_FORMATS_ONNX_TENSOR_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/tensor.h"

namespace onnx {
class TensorProto;
}  // namespace onnx

namespace tenon {

// The dtype for a TensorProto.DataType. Strings and complex numbers are unsupported, by name.
absl::StatusOr<DType> AnyDTypeFromOnnx(int32_t data_type);
// Likewise, and so are the coded types.
absl::StatusOr<DType> DTypeFromOnnx(int32_t data_type);
int32_t DTypeToOnnx(DType dtype);

// The bytes of a TensorProto.
std::string SerializeOnnxTensor(const NamedTensor& named);

// The tensor's type, which passes Validate. Errors, here and below, name the tensor.
absl::StatusOr<TensorType> TypeOfOnnxTensor(const onnx::TensorProto& proto);

// The tensor, from raw_data or from the field of its type. External data is an error.
absl::StatusOr<Tensor> FromOnnxTensor(const onnx::TensorProto& proto);

// Where a tensor keeps its bytes, when they are not in the model's file.
struct ExternalData {
  // A path relative to the model's folder, as the model spells it. It does not leave that folder.
  std::string location;
  // Neither is negative. They are not checked against the file's size or the tensor's type.
  int64_t offset = 0;
  std::optional<int64_t> length;
};

// For a tensor whose data_location is EXTERNAL.
absl::StatusOr<ExternalData> ExternalDataOf(const onnx::TensorProto& proto);

}  // namespace tenon

#endif  // TENON_BASE_FORMATS_ONNX_TENSOR_H_
