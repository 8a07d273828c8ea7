#include "compiler/onnx/ports.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/formats/onnx_tensor.h"
#include "base/formats/sequence_ports.h"
#include "base/status.h"
#include "compiler/onnx/packed_sequence.h"
#include "onnx/onnx_pb.h"

namespace tenon::onnx_import {
namespace {

const onnx::TypeProto& ContentOf(const onnx::ValueInfoProto& info) {
  return info.type().has_optional_type() ? info.type().optional_type().elem_type() : info.type();
}

// Only ZipMap gives a sequence of maps, which is the matrix that it was given.
bool DeclaresMaps(const onnx::ValueInfoProto& info) {
  return ContentOf(info).sequence_type().elem_type().has_map_type();
}

bool DeclaresSequence(const onnx::ValueInfoProto& info) {
  return ContentOf(info).has_sequence_type() && !DeclaresMaps(info);
}

// A tensor, or each one of a sequence.
absl::StatusOr<graph::DeclaredInput> DeclareTensor(const onnx::ValueInfoProto& info) {
  const onnx::TypeProto& content =
      DeclaresSequence(info) ? ContentOf(info).sequence_type().elem_type() : ContentOf(info);
  if (!content.has_tensor_type())
    return Unsupported("only tensors and sequences of them are supported");
  const onnx::TypeProto::Tensor& type = content.tensor_type();
  TENON_ASSIGN_OR_RETURN(const DType dtype, DeclaresSequence(info)
                                                ? DTypeFromOnnx(type.elem_type())
                                                : AnyDTypeFromOnnx(type.elem_type()));
  graph::DeclaredInput input{.name = info.name(), .dtype = dtype};
  if (!type.has_shape()) return input;
  Shape shape;
  for (const onnx::TensorShapeProto::Dimension& dimension : type.shape().dim()) {
    const bool known = dimension.has_dim_value() && dimension.dim_value() >= 0;
    shape.push_back(known ? dimension.dim_value() : kOpenExtent);
    input.dimension_names.push_back(dimension.dim_param());
  }
  input.shape = std::move(shape);
  return input;
}

// The call fails unless the two tensors agree with each other and with the model.
absl::StatusOr<Value> InputSequence(const graph::DeclaredInput& each, const Value& elements,
                                    const Value& shapes) {
  Composer& composer = elements.composer();
  // An empty list tells no rank.
  if (shapes.extent(0) == 0 && elements.extent(0) == 0)
    return Value(composer, graph::MakeTuple({}));
  const std::optional<int64_t> rank = shapes.extent(1).constant();
  if (!rank) {
    return ForWantOfInputs(Unsupported("input \"", each.name,
                                       "\" is a sequence whose tensors have ",
                                       "no stated rank; give it with --input"));
  }
  TENON_RETURN_IF_ERROR(Validate({kInt64, Shape(std::min(*rank, kMaxRank + 1), 1)}));
  PackedSequence::Common common(*rank);
  const Extent total = elements.extent(0);
  // Sizes stay between 0 and total + 1, where their products and sums cannot overflow.
  Value sizes = shapes.Like(1).Broadcast({shapes.extent(0)});
  Value fits = sizes.Cast(kBool);
  for (int64_t axis = 0; axis < *rank; ++axis) {
    const Value extents = shapes.At(1, axis);
    const Value beyond = shapes.Like(total + 1);
    sizes =
        Where(extents <= beyond / Max(sizes, 1), sizes * Max(extents, 0), Min(sizes, 1) * beyond);
    fits = fits & (0 <= extents);
    if (!each.shape || (*each.shape)[axis] == kOpenExtent) continue;
    common[axis] = (*each.shape)[axis];
    fits = fits & Equal(extents, *common[axis]);
  }
  const Value faults = (~fits).Cast(kInt64).Reduce("sum", {0}) +
                       (~Equal(sizes.Reduce("sum", {0}), total)).Cast(kInt64);
  const std::string wanted =
      each.shape ? absl::StrCat(" of the shape ", ShapeText(*each.shape)) : "";
  const Value starts = sizes.Apply("cumsum", {}, {{"axis", 0}, {"exclusive", true}});
  const Extent is_sound = IsEqual(faults.AsExtent(), 0);
  const std::string message =
      absl::StrCat("input \"", each.name, "\" must be a sequence of tensors", wanted,
                   ", with as many elements as its shapes state");
  const Value table = Concatenate({starts.Widen(1), shapes}, 1).Require(is_sound, message);
  Value sequence = PackedSequence(elements.Require(is_sound, message), table, common).AsValue();
  TENON_RETURN_IF_ERROR(composer.TakeStatus());
  return sequence;
}

absl::StatusOr<Values> TensorsOf(const onnx::ValueInfoProto& info, const Value& output) {
  const Expr& value = output.expr();
  if (IsNothing(value)) return Unsupported("it is an empty optional");
  if (IsSequence(value) != DeclaresSequence(info)) {
    return InputError("it is ", Describe(value), ", and is ",
                      DeclaresSequence(info) ? "declared as a sequence" : "not declared as one");
  }
  if (!IsSequence(value)) return Values{output};
  Composer& composer = output.composer();
  TENON_ASSIGN_OR_RETURN(const graph::DeclaredInput each, DeclareTensor(info));
  const PackedSequence sequence =
      value->operands.empty()
          ? PackedSequence::Empty(composer, each.dtype,
                                  PackedSequence::Common(each.shape.value_or(Shape()).size()))
          : PackedSequence::Of(output);
  const Value shapes = sequence.table().Part(1, 1, sequence.common().size());
  TENON_RETURN_IF_ERROR(composer.TakeStatus());
  return Values{sequence.elements(), shapes};
}

absl::Status AboutPort(const absl::Status& status, std::string_view role, const std::string& name) {
  return Annotate(status, absl::StrCat(role, " \"", name, "\""));
}

}  // namespace

absl::StatusOr<std::vector<graph::DeclaredInput>> DeclareInputs(const onnx::GraphProto& graph) {
  std::set<std::string_view> defaults;
  for (const onnx::TensorProto& initializer : graph.initializer())
    defaults.insert(initializer.name());
  for (const onnx::SparseTensorProto& initializer : graph.sparse_initializer())
    defaults.insert(initializer.values().name());
  std::vector<graph::DeclaredInput> declared;
  for (const onnx::ValueInfoProto& info : graph.input()) {
    const std::string& name = info.name();
    // No job can give a sparse tensor, so such an input keeps its default.
    if (info.type().has_sparse_tensor_type() && defaults.contains(name)) continue;
    absl::StatusOr<graph::DeclaredInput> input = DeclareTensor(info);
    if (!input.ok()) return AboutPort(input.status(), "input", name);
    if (DeclaresSequence(info)) {
      const int64_t rank = input->shape ? std::ssize(*input->shape) : kOpenExtent;
      declared.push_back({ElementsPort(name), input->dtype, Shape{kOpenExtent}});
      declared.push_back({ShapesPort(name), kInt64, Shape{kOpenExtent, rank}});
    } else {
      input->has_default = defaults.contains(name);
      declared.push_back(*std::move(input));
    }
  }
  return declared;
}

absl::Status GatherSequences(const onnx::GraphProto& graph, NamedValues& inputs) {
  for (const onnx::ValueInfoProto& info : graph.input()) {
    if (!DeclaresSequence(info)) continue;
    TENON_ASSIGN_OR_RETURN(const graph::DeclaredInput each, DeclareTensor(info));
    const auto elements = inputs.extract(ElementsPort(info.name()));
    const auto shapes = inputs.extract(ShapesPort(info.name()));
    TENON_ASSIGN_OR_RETURN(const Value sequence,
                           InputSequence(each, elements.mapped(), shapes.mapped()));
    if (!inputs.emplace(info.name(), sequence).second)
      return InputError("the model has two inputs named \"", info.name(), "\"");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> OutputNames(const onnx::GraphProto& graph) {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  for (const onnx::ValueInfoProto& info : graph.output()) {
    if (!seen.insert(info.name()).second) continue;
    const onnx::TypeProto& type = ContentOf(info);
    if (DeclaresSequence(info)) {
      TENON_RETURN_IF_ERROR(AboutPort(DeclareTensor(info).status(), "output", info.name()));
      names.insert(names.end(), {ElementsPort(info.name()), ShapesPort(info.name())});
    } else if (type.has_tensor_type() || DeclaresMaps(info) ||
               type.value_case() == onnx::TypeProto::VALUE_NOT_SET) {
      names.push_back(info.name());
    } else {
      return AboutPort(DeclareTensor(info).status(), "output", info.name());
    }
  }
  if (names.empty()) return InputError("the model has no output");
  if (std::set(names.begin(), names.end()).size() < names.size())
    return Unsupported("an output has the name that a part of a sequence needs");
  return names;
}

absl::StatusOr<Values> OutputTensors(const onnx::GraphProto& graph, const Values& outputs) {
  Values tensors;
  std::set<std::string_view> seen;
  for (int i = 0; i < graph.output_size(); ++i) {
    if (!seen.insert(graph.output(i).name()).second) continue;
    const absl::StatusOr<Values> parts = TensorsOf(graph.output(i), outputs[i]);
    if (!parts.ok()) return AboutPort(parts.status(), "output", graph.output(i).name());
    tensors.insert(tensors.end(), parts->begin(), parts->end());
  }
  return tensors;
}

bool HaveDeclaredRanks(const onnx::GraphProto& graph, const Values& outputs) {
  return std::ranges::equal(graph.output(), outputs,
                            [](const onnx::ValueInfoProto& info, const Value& output) {
                              const onnx::TypeProto::Tensor& type = ContentOf(info).tensor_type();
                              return !type.has_shape() || type.shape().dim_size() == output.rank();
                            });
}

}  // namespace tenon::onnx_import
