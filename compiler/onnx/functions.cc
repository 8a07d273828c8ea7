#include "compiler/onnx/functions.h"

#include <algorithm>
#include <exception>
#include <map>

#include "base/formats/onnx_tensor.h"
#include "base/status.h"
#include "onnx/defs/schema.h"

namespace tenon::onnx_import {
namespace {

using Bound = std::map<std::string, const onnx::AttributeProto*>;

const onnx::OpSchema* FindSchema(const onnx::NodeProto& node, int64_t opset) {
  if (!IsStandardDomain(node.domain())) return nullptr;
  return onnx::OpSchemaRegistry::Schema(node.op_type(),
                                        static_cast<int>(std::clamp<int64_t>(opset, 0, INT32_MAX)));
}

onnx::TypeProto TypeOf(const graph::Expr& input) {
  onnx::TypeProto type;
  if (input == nullptr || !input->type.is_tensor()) return type;
  type.mutable_tensor_type()->set_elem_type(DTypeToOnnx(input->dtype()));
  onnx::TensorShapeProto& shape = *type.mutable_tensor_type()->mutable_shape();
  for (const int64_t extent : input->shape()) {
    onnx::TensorShapeProto::Dimension& dimension = *shape.add_dim();
    if (extent != kOpenExtent) dimension.set_dim_value(extent);
  }
  return type;
}

bool BuildBody(const onnx::OpSchema& schema, const onnx::NodeProto& node,
               const graph::Exprs& inputs, onnx::FunctionProto& function) {
  if (schema.HasFunction()) {
    function = *schema.GetFunction(schema.function_opset_versions().back());
    return true;
  }
  std::vector<onnx::TypeProto> types(inputs.size());
  std::ranges::transform(inputs, types.begin(), TypeOf);
  return schema.BuildContextDependentFunction(
      onnx::FunctionBodyBuildContextImpl(node, types), function,
      schema.context_dependent_function_opset_versions().back());
}

void Substitute(const Bound& bound, google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) {
  for (onnx::NodeProto& node : nodes) {
    google::protobuf::RepeatedPtrField<onnx::AttributeProto> written;
    written.Swap(node.mutable_attribute());
    for (onnx::AttributeProto& attribute : written) {
      if (attribute.ref_attr_name().empty()) {
        if (attribute.has_g()) Substitute(bound, *attribute.mutable_g()->mutable_node());
        node.add_attribute()->Swap(&attribute);
      } else if (const auto given = bound.find(attribute.ref_attr_name()); given != bound.end()) {
        (*node.add_attribute() = *given->second).set_name(attribute.name());
      }
    }
  }
}

}  // namespace

const onnx::FunctionProto* FindLocalFunction(const onnx::ModelProto& model,
                                             const onnx::NodeProto& node) {
  const auto found =
      std::ranges::find_if(model.functions(), [&](const onnx::FunctionProto& function) {
        return function.name() == node.op_type() && function.domain() == node.domain() &&
               function.overload() == node.overload();
      });
  return found == model.functions().end() ? nullptr : &*found;
}

bool MeansTheSame(const onnx::NodeProto& node, int64_t opset, int64_t other) {
  return FindSchema(node, opset) == FindSchema(node, other);
}

bool HasStandardFunction(const onnx::NodeProto& node, int64_t opset) {
  const onnx::OpSchema* schema = FindSchema(node, opset);
  return schema != nullptr && (schema->HasFunction() || schema->HasContextDependentFunction());
}

absl::StatusOr<onnx::FunctionProto> StandardFunction(const onnx::NodeProto& node, int64_t opset,
                                                     const graph::Exprs& inputs) {
  const onnx::OpSchema& schema = *FindSchema(node, opset);
  onnx::FunctionProto function;
  try {
    schema.Verify(node);
    if (!BuildBody(schema, node, inputs, function))
      return Unsupported("ONNX has no definition of it for these inputs and attributes");
  } catch (const std::exception& error) {
    return InputError(error.what());
  }
  for (const auto& [name, attribute] : schema.attributes()) {
    if (attribute.default_value.has_type())
      (*function.add_attribute_proto() = attribute.default_value).set_name(name);
  }
  return function;
}

graph::Expr InputWithTypeOfOutput(const onnx::NodeProto& node, int64_t opset,
                                  const graph::Exprs& inputs, size_t output) {
  const onnx::OpSchema& schema = *FindSchema(node, opset);
  if (output >= schema.outputs().size()) return nullptr;
  for (size_t i = 0; i < std::min(inputs.size(), schema.inputs().size()); ++i) {
    if (schema.inputs()[i].GetTypeStr() == schema.outputs()[output].GetTypeStr()) return inputs[i];
  }
  return nullptr;
}

absl::Status BindAttributes(const onnx::NodeProto& node, onnx::FunctionProto& function) {
  Bound bound;
  for (const onnx::AttributeProto& attribute : function.attribute_proto())
    bound[attribute.name()] = &attribute;
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    if (!bound.contains(attribute.name()) &&
        std::ranges::count(function.attribute(), attribute.name()) == 0) {
      return InputError("its function has no attribute \"", attribute.name(), "\"");
    }
    bound[attribute.name()] = &attribute;
  }
  Substitute(bound, *function.mutable_node());
  return absl::OkStatus();
}

}  // namespace tenon::onnx_import
