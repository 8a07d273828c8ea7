#include "compiler/onnx/weights.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "base/coded/types.h"
#include "base/formats/onnx_tensor.h"
#include "base/status.h"
#include "base/system/cores.h"
#include "base/system/parallel.h"
#include "compiler/graph/constants.h"
#include "compiler/onnx/coded.h"
#include "onnx/onnx_pb.h"

namespace tenon::onnx_import {
namespace {

// A few bytes of a file can state any shape, and the dense tensor is built in memory.
constexpr int64_t kMaxDenseGiB = 4;
// More would only wait for the disk.
constexpr int kMostThreads = 8;

// An external tensor, in a mapping of its file.
struct MappedTensor {
  std::string_view bytes() const { return file.bytes().substr(offset, PackedSize(type)); }

  TensorType type;
  MappedFile file;
  int64_t offset;
};

bool IsExternal(const onnx::TensorProto& proto) {
  return proto.data_location() == onnx::TensorProto::EXTERNAL;
}

absl::StatusOr<MappedTensor> MapExternal(const onnx::TensorProto& proto, WeightFiles& files) {
  TENON_ASSIGN_OR_RETURN(const TensorType type, TypeOfOnnxTensor(proto));
  TENON_ASSIGN_OR_RETURN(const ExternalData data, ExternalDataOf(proto));
  const std::string where = absl::StrCat("tensor \"", proto.name(), "\" is in ", data.location);
  TENON_ASSIGN_OR_RETURN(const MappedFile file, files.Open(data.location, where));
  const int64_t size = PackedSize(type);
  if (data.length.value_or(size) != size || data.offset > std::ssize(file.bytes()) - size)
    return InputError(where, ", which does not have its ", size, " bytes at offset ", data.offset);
  return MappedTensor{type, file, data.offset};
}

absl::StatusOr<Tensor> Read(const onnx::TensorProto& proto, WeightFiles& files) {
  if (!IsExternal(proto)) return FromOnnxTensor(proto);
  TENON_ASSIGN_OR_RETURN(const MappedTensor mapped, MapExternal(proto, files));
  return Unpack(mapped.type, mapped.bytes());
}

// For each value, `indices` has a position in row-major order or a row of coordinates.
absl::StatusOr<Tensor> Densify(const Tensor& values, const Tensor& indices, const Shape& shape) {
  const TensorType type{values.dtype(), shape};
  TENON_RETURN_IF_ERROR(Validate(type));
  if (type.bytes() > kMaxDenseGiB << 30)
    return Unsupported("as a dense ", type, ", it is over the limit of ", kMaxDenseGiB, " GiB");
  const int64_t count = values.element_count();
  const bool is_flat = indices.shape() == Shape{count};
  if (count > 0 && (!indices.dtype().is_integer() ||
                    (!is_flat && indices.shape() != Shape{count, std::ssize(shape)}))) {
    return InputError("its indices, ", indices.type(), ", do not fit ", count, " values of ", type);
  }
  const Shape extents = is_flat ? Shape{type.element_count()} : shape;
  const int64_t width = type.dtype.bytes();
  Tensor dense(type);
  std::vector<bool> is_set(type.element_count());
  for (int64_t value = 0, next = 0; value < count; ++value) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      const int64_t index = indices.GetInt(next++);
      if (index < 0 || index >= extent)
        return InputError("the index of its value ", value, " is outside ", type);
      position = position * extent + index;
    }
    if (is_set[position]) return InputError("its value ", value, " repeats an earlier index");
    is_set[position] = true;
    std::memcpy(dense.mutable_data() + position * width, &values.bytes()[value * width], width);
  }
  return dense;
}

absl::StatusOr<Tensor> Read(const onnx::SparseTensorProto& proto, WeightFiles& files) {
  TENON_ASSIGN_OR_RETURN(const Tensor values, Read(proto.values(), files));
  TENON_ASSIGN_OR_RETURN(const Tensor indices, proto.has_indices() ? Read(proto.indices(), files)
                                                                   : Tensor({kInt64, {0}}));
  return Densify(values, indices, {proto.dims().begin(), proto.dims().end()});
}

// From its bytes as a file has them, which stay packed.
ops::Built AsConstant(const TensorType& type, std::string_view bytes, const BlobFolder& blobs) {
  if (!type.dtype.is_coded()) return graph::ImportConstant(type, bytes, blobs);
  TENON_ASSIGN_OR_RETURN(const Expr packed,
                         graph::ImportConstant({kUInt8, PackedShape(type)}, bytes, blobs));
  return Packed(packed, graph::Type::Of(type));
}

ops::Built AsConstant(const Tensor& tensor, const BlobFolder& blobs) {
  return tensor.dtype().bits < 8 ? AsConstant(tensor.type(), Pack(tensor), blobs)
                                 : AsConstant(tensor.type(), tensor.bytes(), blobs);
}

}  // namespace

absl::StatusOr<MappedFile> WeightFiles::Open(const std::string& location, std::string_view where) {
  const std::lock_guard lock(mutex_);
  if (const auto known = opened_.find(location); known != opened_.end()) return known->second;
  const auto blob = files_.external.find(location);
  if (blob == files_.external.end()) return InputError(where, ", which the job lacks");
  TENON_ASSIGN_OR_RETURN(MappedFile file, blobs_.Read(blob->second));
  opened_.emplace(location, file);
  return file;
}

ops::Built ImportTensor(const onnx::TensorProto& proto, WeightFiles& files,
                        const BlobFolder& blobs) {
  if (const auto raw = files.raw().find(&proto); raw != files.raw().end()) {
    TENON_ASSIGN_OR_RETURN(const TensorType type, TypeOfOnnxTensor(proto));
    return AsConstant(type, raw->second, blobs);
  }
  if (IsExternal(proto)) {
    TENON_ASSIGN_OR_RETURN(const MappedTensor mapped, MapExternal(proto, files));
    return AsConstant(mapped.type, mapped.bytes(), blobs);
  }
  TENON_ASSIGN_OR_RETURN(const Tensor tensor, FromOnnxTensor(proto));
  return AsConstant(tensor, blobs);
}

ops::Built ImportTensor(const onnx::SparseTensorProto& proto, WeightFiles& files,
                        const BlobFolder& blobs) {
  const absl::StatusOr<Tensor> dense = Read(proto, files);
  if (!dense.ok())
    return Annotate(dense.status(), absl::StrCat("sparse tensor \"", proto.values().name(), "\""));
  return AsConstant(*dense, blobs);
}

std::unordered_map<const void*, Expr> ImportLargeWeights(const onnx::GraphProto& graph,
                                                         WeightFiles& files,
                                                         const BlobFolder& blobs) {
  std::unordered_set<std::string_view> read;
  for (const onnx::NodeProto& node : graph.node())
    read.insert(node.input().begin(), node.input().end());
  std::vector<const onnx::TensorProto*> large;
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    if (read.contains(tensor.name()) && (files.raw().contains(&tensor) || IsExternal(tensor)))
      large.push_back(&tensor);
  }
  std::vector<ops::Built> imported(large.size());
  ParallelFor(large.size(), std::min(UsableCores(), kMostThreads),
              [&](size_t i) { imported[i] = ImportTensor(*large[i], files, blobs); });
  std::unordered_map<const void*, Expr> weights;
  for (size_t i = 0; i < large.size(); ++i) {
    if (imported[i].ok()) weights[large[i]] = *imported[i];
  }
  return weights;
}

}  // namespace tenon::onnx_import
