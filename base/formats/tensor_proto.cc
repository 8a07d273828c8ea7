#include "base/formats/tensor_proto.h"

#include <string>
#include <utility>

#include "base/status.h"
#include "tenon/v1/tensor.pb.h"

namespace tenon {
namespace {

absl::StatusOr<TensorType> UncheckedType(const v1::TensorType& proto) {
  TENON_ASSIGN_OR_RETURN(const DType dtype, ParseAnyDType(proto.dtype()));
  return TensorType{dtype, {proto.shape().begin(), proto.shape().end()}};
}

}  // namespace

v1::BlobRef ToProto(const BlobId& id) {
  v1::BlobRef proto;
  proto.set_digest(id.digest);
  proto.set_size(id.size);
  return proto;
}

BlobId FromProto(const v1::BlobRef& proto) {
  return {proto.digest(), static_cast<int64_t>(proto.size())};
}

v1::TensorType ToProto(const TensorType& type) {
  v1::TensorType proto;
  proto.set_dtype(type.dtype.name());
  proto.mutable_shape()->Assign(type.shape.begin(), type.shape.end());
  return proto;
}

absl::StatusOr<TensorType> DecodeOpenType(const v1::TensorType& proto) {
  TENON_ASSIGN_OR_RETURN(TensorType type, UncheckedType(proto));
  TENON_RETURN_IF_ERROR(ValidateOpen(type));
  return type;
}

absl::StatusOr<TensorType> FromProto(const v1::TensorType& proto) {
  TENON_ASSIGN_OR_RETURN(TensorType type, UncheckedType(proto));
  TENON_RETURN_IF_ERROR(Validate(type));
  return type;
}

std::string TypeText(const v1::TensorType& proto) {
  return proto.dtype() + ShapeText(proto.shape());
}

v1::Tensor ToProto(const Tensor& tensor) {
  v1::Tensor proto;
  *proto.mutable_type() = ToProto(tensor.type());
  proto.set_data(tensor.bytes());
  return proto;
}

absl::StatusOr<TensorType> CheckedType(const v1::Tensor& proto) {
  TENON_ASSIGN_OR_RETURN(TensorType type, FromProto(proto.type()));
  const uint64_t size = proto.has_blob() ? proto.blob().size() : proto.data().size();
  if (std::cmp_not_equal(size, type.bytes())) {
    return InputError("a tensor of type ", type, " needs ", type.bytes(), " bytes, and has ", size);
  }
  return type;
}

absl::StatusOr<Tensor> FromProto(const v1::Tensor& proto, const BlobSource& blobs) {
  TENON_ASSIGN_OR_RETURN(TensorType type, CheckedType(proto));
  if (!proto.has_blob()) return Tensor(std::move(type), proto.data());
  TENON_ASSIGN_OR_RETURN(const MappedFile file, blobs.Read(FromProto(proto.blob())));
  return Tensor(std::move(type), std::string(file.bytes()));
}

}  // namespace tenon
