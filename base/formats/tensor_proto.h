// Conversions between tensors and their tenon.v1 messages. Decoding trusts nothing.

#ifndef TENON_BASE_FORMATS_TENSOR_PROTO_H_
#define TENON_BASE_FORMATS_TENSOR_PROTO_H_

#include <string>

#include "absl/status/statusor.h"
#include "base/blobs/blob_folder.h"
#include "base/blobs/digest.h"
#include "base/tensor.h"

namespace tenon {

namespace v1 {
class BlobRef;
class Tensor;
class TensorType;
}  // namespace v1

v1::BlobRef ToProto(const BlobId& id);
BlobId FromProto(const v1::BlobRef& proto);

v1::TensorType ToProto(const TensorType& type);
// The result passes Validate.
absl::StatusOr<TensorType> FromProto(const v1::TensorType& proto);
// The result passes ValidateOpen.
absl::StatusOr<TensorType> DecodeOpenType(const v1::TensorType& proto);

// As TensorType::ToString, whether or not the type is valid.
std::string TypeText(const v1::TensorType& proto);

// The tensor with its bytes in place.
v1::Tensor ToProto(const Tensor& tensor);

// The tensor's type, having checked it against the size of its bytes or of its blob.
absl::StatusOr<TensorType> CheckedType(const v1::Tensor& proto);

// The tensor, read from `blobs` unless its bytes are in place.
absl::StatusOr<Tensor> FromProto(const v1::Tensor& proto, const BlobSource& blobs);

}  // namespace tenon

#endif  // TENON_BASE_FORMATS_TENSOR_PROTO_H_
