#include "base/formats/onnx_tensor.h"

#include <cstring>
#include <filesystem>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/coded/types.h"
#include "base/status.h"
#include "onnx/onnx_pb.h"

namespace tenon {
namespace {

using onnx::TensorProto;

constexpr std::pair<TensorProto::DataType, DType> kDTypes[] = {
    {TensorProto::BOOL, kBool},
    {TensorProto::INT8, kInt8},
    {TensorProto::INT16, kInt16},
    {TensorProto::INT32, kInt32},
    {TensorProto::INT64, kInt64},
    {TensorProto::UINT8, kUInt8},
    {TensorProto::UINT16, kUInt16},
    {TensorProto::UINT32, kUInt32},
    {TensorProto::UINT64, kUInt64},
    {TensorProto::FLOAT16, kFloat16},
    {TensorProto::FLOAT, kFloat32},
    {TensorProto::BFLOAT16, kBFloat16},
    {TensorProto::DOUBLE, kFloat64},
    {TensorProto::INT2, kInt2},
    {TensorProto::INT4, kInt4},
    {TensorProto::UINT2, kUInt2},
    {TensorProto::UINT4, kUInt4},
    {TensorProto::FLOAT4E2M1, kFloat4E2M1Fn},
    {TensorProto::FLOAT8E4M3FN, kFloat8E4M3Fn},
    {TensorProto::FLOAT8E4M3FNUZ, kFloat8E4M3Fnuz},
    {TensorProto::FLOAT8E5M2, kFloat8E5M2},
    {TensorProto::FLOAT8E5M2FNUZ, kFloat8E5M2Fnuz},
    {TensorProto::FLOAT8E8M0, kFloat8E8M0Fnu},
};

std::string Describe(const TensorProto& proto) {
  return proto.name().empty() ? "an unnamed tensor" : absl::StrCat("tensor \"", proto.name(), "\"");
}

// A typed field holds each element in the low bytes of a number that is at least as wide.
template <typename Number>
absl::StatusOr<Tensor> FromField(const google::protobuf::RepeatedField<Number>& values,
                                 const TensorType& type) {
  if (values.size() != type.element_count()) {
    return InputError(type, " needs ", type.element_count(), " values, and has ", values.size());
  }
  Tensor tensor(type);
  const int64_t width = type.dtype.bytes();
  for (int i = 0; i < values.size(); ++i) {
    std::memcpy(tensor.mutable_data() + i * width, &values[i], width);
  }
  return tensor;
}

absl::StatusOr<Tensor> ReadElements(const TensorProto& proto, const TensorType& type) {
  if (proto.data_location() == TensorProto::EXTERNAL) {
    return Unsupported("its data is in an external file, which cannot be used here");
  }
  if (proto.has_segment()) return Unsupported("tensors in segments are not supported");
  if (proto.has_raw_data()) {
    if (std::ssize(proto.raw_data()) != PackedSize(type)) {
      return InputError(type, " needs ", PackedSize(type), " bytes, and has ",
                        proto.raw_data().size());
    }
    return Unpack(type, proto.raw_data());
  }
  if (type.dtype.bits < 8) {
    // Each number is a byte of several elements.
    const absl::StatusOr<Tensor> bytes =
        FromField(proto.int32_data(), {kUInt8, {PackedSize(type)}});
    if (!bytes.ok()) return Annotate(bytes.status(), absl::StrCat(type, ", packed"));
    return Unpack(type, bytes->bytes());
  }
  if (type.dtype == kFloat32) return FromField(proto.float_data(), type);
  if (type.dtype == kFloat64) return FromField(proto.double_data(), type);
  if (type.dtype == kInt64) return FromField(proto.int64_data(), type);
  if (type.dtype == kUInt32 || type.dtype == kUInt64) return FromField(proto.uint64_data(), type);
  return FromField(proto.int32_data(), type);
}

bool StaysInFolder(const std::string& location) {
  const std::filesystem::path path = std::filesystem::path(location).lexically_normal();
  return path.is_relative() && *path.begin() != ".." && !absl::StrContains(location, '\0');
}

}  // namespace

absl::StatusOr<DType> DTypeFromOnnx(int32_t data_type) {
  TENON_ASSIGN_OR_RETURN(const DType dtype, AnyDTypeFromOnnx(data_type));
  if (!dtype.is_coded()) return dtype;
  return Unsupported("the ONNX element type ", TensorProto::DataType_Name(data_type),
                     " is only for storage, and is not supported here");
}

absl::StatusOr<DType> AnyDTypeFromOnnx(int32_t data_type) {
  for (const auto& [code, dtype] : kDTypes) {
    if (code == data_type) return dtype;
  }
  if (data_type == TensorProto::UNDEFINED) return InputError("the element type is not set");
  return Unsupported("the ONNX element type ",
                     TensorProto::DataType_IsValid(data_type)
                         ? TensorProto::DataType_Name(data_type)
                         : absl::StrCat(data_type),
                     " is not supported");
}

int32_t DTypeToOnnx(DType dtype) {
  for (const auto& [code, each] : kDTypes) {
    if (each == dtype) return code;
  }
  return TensorProto::UNDEFINED;
}

std::string SerializeOnnxTensor(const NamedTensor& named) {
  TensorProto proto;
  proto.set_name(named.name);
  proto.set_data_type(DTypeToOnnx(named.tensor.dtype()));
  proto.mutable_dims()->Assign(named.tensor.shape().begin(), named.tensor.shape().end());
  proto.set_raw_data(Pack(named.tensor));
  return proto.SerializeAsString();
}

absl::StatusOr<TensorType> TypeOfOnnxTensor(const TensorProto& proto) {
  const absl::StatusOr<DType> dtype = AnyDTypeFromOnnx(proto.data_type());
  if (!dtype.ok()) return Annotate(dtype.status(), Describe(proto));
  TensorType type{*dtype, {proto.dims().begin(), proto.dims().end()}};
  TENON_RETURN_IF_ERROR(Annotate(Validate(type), Describe(proto)));
  return type;
}

absl::StatusOr<Tensor> FromOnnxTensor(const TensorProto& proto) {
  TENON_ASSIGN_OR_RETURN(const TensorType type, TypeOfOnnxTensor(proto));
  absl::StatusOr<Tensor> tensor = ReadElements(proto, type);
  if (!tensor.ok()) return Annotate(tensor.status(), Describe(proto));
  return tensor;
}

absl::StatusOr<ExternalData> ExternalDataOf(const TensorProto& proto) {
  ExternalData data;
  for (const onnx::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") data.location = entry.value();
    if (entry.key() != "offset" && entry.key() != "length") continue;
    int64_t& number = entry.key() == "offset" ? data.offset : data.length.emplace();
    if (!absl::SimpleAtoi(entry.value(), &number) || number < 0) {
      return InputError(Describe(proto), ": the ", entry.key(), " of its external data is \"",
                        entry.value(), "\", which is not a number of bytes");
    }
  }
  if (data.location.empty()) {
    return InputError(Describe(proto), ": its external data has no location");
  }
  if (!StaysInFolder(data.location)) {
    return InputError(Describe(proto), ": its external data is in \"", data.location,
                      "\", which is outside the model's folder");
  }
  return data;
}

}  // namespace tenon
