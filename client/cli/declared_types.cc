#include "client/cli/declared_types.h"

#include <algorithm>

#include "base/formats/onnx_file.h"
#include "base/formats/onnx_tensor.h"
#include "base/formats/tensor_proto.h"
#include "onnx/onnx_pb.h"
#include "tenon/v1/artifact.pb.h"
#include "tenon/v1/compile.pb.h"

namespace tenon::cli {
namespace {

DeclaredType TypeOf(const v1::Port& port) {
  const absl::StatusOr<TensorType> type = DecodeOpenType(port.type());
  return type.ok() ? DeclaredType{type->dtype, type->shape} : DeclaredType();
}

DeclaredType TypeOf(const onnx::ValueInfoProto& value) {
  const onnx::TypeProto::Tensor& tensor = value.type().tensor_type();
  DeclaredType type;
  if (const absl::StatusOr<DType> dtype = AnyDTypeFromOnnx(tensor.elem_type()); dtype.ok())
    type.dtype = *dtype;
  if (!tensor.has_shape()) return type;
  Shape& shape = type.shape.emplace();
  for (const onnx::TensorShapeProto::Dimension& axis : tensor.shape().dim())
    shape.push_back(axis.dim_value() > 0 ? axis.dim_value() : kOpenExtent);
  return type;
}

template <typename Ports>
std::map<std::string, DeclaredType> TypesOf(const Ports& ports) {
  std::map<std::string, DeclaredType> types;
  for (const auto& port : ports) types[port.name()] = TypeOf(port);
  return types;
}

DeclaredTypes TypesIn(const onnx::GraphProto& graph) {
  DeclaredTypes types{TypesOf(graph.input()), TypesOf(graph.output())};
  // Tools that open an input's extents often leave the outputs with their old ones.
  const bool is_open = std::ranges::any_of(types.inputs, [](const auto& input) {
    return !input.second.shape || std::ranges::count(*input.second.shape, kOpenExtent) > 0;
  });
  for (auto& [name, type] : types.outputs) {
    if (is_open) type.shape.reset();
  }
  return types;
}

}  // namespace

std::optional<DeclaredTypes> DeclaredTypesOf(const Model& model) {
  if (model.manifest) {
    const v1::Signature& signature = model.manifest->signature();
    return DeclaredTypes{TypesOf(signature.inputs()), TypesOf(signature.outputs())};
  }
  if (!model.source || !model.source->has_onnx()) return std::nullopt;
  const auto blob =
      std::ranges::find(model.blobs, FromProto(model.source->onnx().model()), &LocalBlob::id);
  onnx::ModelProto proto;
  if (blob == model.blobs.end() ||
      !blob->lend([&](std::string_view bytes) { return ParseOnnxModel(bytes, proto).status(); })
           .ok())
    return std::nullopt;
  return TypesIn(proto.graph());
}

}  // namespace tenon::cli
