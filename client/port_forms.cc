#include "client/port_forms.h"

#include <algorithm>
#include <utility>

#include "base/formats/onnx_tensor.h"
#include "base/formats/sequence_ports.h"
#include "base/formats/tensor_file.h"
#include "base/formats/user_file.h"
#include "base/status.h"
#include "onnx/onnx_pb.h"
// It needs the macros of the header above.
#include "onnx/onnx-data.pb.h"

namespace tenon {
namespace {

using Tensors = std::vector<NamedTensor>;

const Tensor* Find(const Tensors& tensors, const std::string& name) {
  const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
  return found == tensors.end() ? nullptr : &found->tensor;
}

absl::StatusOr<Tensors> Pack(const Tensors& parts, const std::string& name, const PortForm& form) {
  const DType dtype = parts.empty() ? form.dtype : parts[0].tensor.dtype();
  const int64_t rank = parts.empty() ? form.rank : parts[0].tensor.type().rank();
  std::string bytes;
  std::vector<int64_t> shapes;
  for (const auto& [unused, tensor] : parts) {
    if (tensor.dtype() != dtype) return InputError("the tensors of a sequence differ in dtype");
    if (tensor.type().rank() != rank)
      return Unsupported("the tensors of a sequence differ in rank");
    bytes += tensor.bytes();
    shapes.insert(shapes.end(), tensor.shape().begin(), tensor.shape().end());
  }
  const int64_t count = std::ssize(bytes) / dtype.bytes();
  return Tensors{{ElementsPort(name), Tensor({dtype, {count}}, std::move(bytes))},
                 {ShapesPort(name), Tensor::FromInts({kInt64, {std::ssize(parts), rank}}, shapes)}};
}

absl::StatusOr<onnx::SequenceProto> Unpack(const Tensor& elements, const Tensor& shapes) {
  absl::Status malformed = absl::InternalError("the job gave a malformed sequence");
  if (shapes.type().rank() != 2) return malformed;
  onnx::SequenceProto sequence;
  sequence.set_elem_type(onnx::SequenceProto::TENSOR);
  const std::vector<int64_t> extents = shapes.ToInts();
  std::string_view left = elements.bytes();
  for (int64_t row = 0; row < shapes.shape()[0]; ++row) {
    const auto first = extents.begin() + row * shapes.shape()[1];
    const TensorType type{elements.dtype(), {first, first + shapes.shape()[1]}};
    if (!Validate(type).ok() || type.bytes() > std::ssize(left)) return malformed;
    const Tensor tensor(type, std::string(left.substr(0, type.bytes())));
    if (!sequence.add_tensor_values()->ParseFromString(SerializeOnnxTensor({"", tensor})))
      return malformed;
    left.remove_prefix(type.bytes());
  }
  return sequence;
}

absl::StatusOr<Tensors> Parse(std::string_view bytes, const std::string& name,
                              const PortForm& form) {
  onnx::OptionalProto optional;
  if (!(form.is_optional ? optional.ParseFromString(bytes)
                         : optional.mutable_sequence_value()->ParseFromString(bytes))) {
    return InputError("the file is cut off, or is not an ONNX ",
                      form.is_optional ? "OptionalProto" : "SequenceProto");
  }
  if (!(form.is_sequence ? optional.has_sequence_value() : optional.has_tensor_value()))
    return Unsupported("an optional input or output must not be empty");
  if (!form.is_sequence) {
    TENON_ASSIGN_OR_RETURN(Tensor tensor, FromOnnxTensor(optional.tensor_value()));
    return Tensors{{name, std::move(tensor)}};
  }
  const onnx::SequenceProto& sequence = optional.sequence_value();
  // A TensorProto parses as a sequence that has no tensor, and fields that it does not know.
  if (sequence.elem_type() > onnx::SequenceProto::TENSOR || !sequence.unknown_fields().empty())
    return InputError("the file is not an ONNX SequenceProto of tensors");
  Tensors parts;
  for (const onnx::TensorProto& proto : sequence.tensor_values()) {
    TENON_ASSIGN_OR_RETURN(Tensor tensor, FromOnnxTensor(proto));
    parts.push_back({"", std::move(tensor)});
  }
  return Pack(parts, name, form);
}

// The matrix that has the values of each map as a row, in the order of the file.
absl::StatusOr<Tensors> MatrixOf(const onnx::SequenceProto& maps, const std::string& name) {
  const int64_t columns =
      maps.map_values().empty() ? 0 : maps.map_values(0).values().tensor_values_size();
  std::vector<double> scores;
  for (const onnx::MapProto& map : maps.map_values()) {
    const onnx::MapProto& first = maps.map_values(0);
    if (!std::ranges::equal(map.keys(), first.keys()) ||
        !std::ranges::equal(map.string_keys(), first.string_keys()) ||
        map.values().tensor_values_size() != columns) {
      return InputError("its maps must have the same keys, in the same order");
    }
    for (const onnx::TensorProto& proto : map.values().tensor_values()) {
      TENON_ASSIGN_OR_RETURN(const Tensor score, FromOnnxTensor(proto));
      if (score.element_count() != 1)
        return InputError("each value of its maps must be one number");
      scores.push_back(score.GetDouble(0));
    }
  }
  return Tensors{
      {name, Tensor::FromDoubles({kFloat32, {maps.map_values_size(), columns}}, scores)}};
}

absl::StatusOr<Tensors> ParseMaps(std::string_view bytes, const std::string& name) {
  // A TensorProto has its dtype where a sequence has the kind of its elements.
  onnx::SequenceProto maps;
  if (maps.ParseFromString(bytes) && maps.elem_type() == onnx::SequenceProto::MAP)
    return MatrixOf(maps, name);
  onnx::TensorProto proto;
  if (!proto.ParseFromString(bytes))
    return InputError("the file is cut off, or is neither an ONNX tensor nor a sequence of maps");
  TENON_ASSIGN_OR_RETURN(Tensor matrix, FromOnnxTensor(proto));
  return Tensors{{name, std::move(matrix)}};
}

absl::StatusOr<Tensors> Choose(Tensors tensors, const std::string& name, const PortForm& form) {
  if (!form.is_sequence) {
    const Tensor* content = tensors.size() == 1 ? &tensors[0].tensor : Find(tensors, name);
    if (content == nullptr) return InputError("the file has no tensor \"", name, "\"");
    return Tensors{{name, *content}};
  }
  if (Find(tensors, ElementsPort(name)) == nullptr) return Pack(tensors, name, form);
  std::erase_if(tensors, [&](const NamedTensor& each) {
    return each.name != ElementsPort(name) && each.name != ShapesPort(name);
  });
  return tensors;
}

}  // namespace

PortForm PortForm::Of(const onnx::TypeProto& type) {
  const onnx::TypeProto& content =
      type.has_optional_type() ? type.optional_type().elem_type() : type;
  if (content.sequence_type().elem_type().has_map_type()) return {.is_maps = true};
  const onnx::TypeProto::Tensor& each = content.sequence_type().elem_type().tensor_type();
  return {.is_sequence = content.has_sequence_type(),
          .is_optional = type.has_optional_type(),
          .dtype = DTypeFromOnnx(each.elem_type()).value_or(kFloat32),
          .rank = each.shape().dim_size()};
}

absl::StatusOr<Tensors> ReadPortFile(const std::string& path, const std::string& name,
                                     const PortForm& form) {
  absl::StatusOr<Tensors> tensors;
  if (ExtensionOf(path) == ".pb") {
    TENON_ASSIGN_OR_RETURN(const MappedFile file, OpenUserFile(path));
    tensors = form.is_maps ? ParseMaps(file.bytes(), name) : Parse(file.bytes(), name, form);
  } else {
    TENON_ASSIGN_OR_RETURN(Tensors all, ReadTensorFile(path));
    tensors = Choose(std::move(all), name, form);
  }
  if (!tensors.ok()) return Annotate(tensors.status(), path);
  return tensors;
}

absl::StatusOr<std::string> SerializePort(const Tensors& tensors, const std::string& name,
                                          const PortForms& forms) {
  const PortForm form = forms.contains(name) ? forms.at(name) : PortForm();
  const Tensor* first = Find(tensors, form.is_sequence ? ElementsPort(name) : name);
  const Tensor* shapes = Find(tensors, ShapesPort(name));
  if (first == nullptr || (form.is_sequence && shapes == nullptr))
    return absl::InternalError("the job gave no tensor " + name);
  if (form.is_plain() || form.is_maps) return SerializeOnnxTensor({name, *first});

  onnx::OptionalProto optional;
  optional.set_name(name);
  optional.set_elem_type(form.is_sequence ? onnx::OptionalProto::SEQUENCE
                                          : onnx::OptionalProto::TENSOR);
  if (form.is_sequence) {
    TENON_ASSIGN_OR_RETURN(*optional.mutable_sequence_value(), Unpack(*first, *shapes));
    optional.mutable_sequence_value()->set_name(name);
  } else if (!optional.mutable_tensor_value()->ParseFromString(
                 SerializeOnnxTensor({name, *first}))) {
    return absl::InternalError("the job gave too large a tensor " + name);
  }
  return form.is_optional ? optional.SerializeAsString()
                          : optional.sequence_value().SerializeAsString();
}

}  // namespace tenon
