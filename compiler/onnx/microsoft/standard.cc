#include "compiler/onnx/microsoft/standard.h"

#include <utility>

#include "absl/log/check.h"

namespace tenon::onnx_import::microsoft {
namespace {

// A step means the same whatever the model's opset.
constexpr int64_t kStepOpset = 23;

template <typename... Kinds>
void ForwardOne(Node& node, std::string_view name, StepAttributes& attributes) {
  const auto keep = [&](const auto& value) {
    if (value) attributes.emplace(name, *value);
  };
  (keep(node.Find<Kinds>(name)), ...);
}

}  // namespace

std::optional<Value> OptionalInput(Node& node, size_t index) {
  return node.HasInput(index) ? std::optional(node[index]) : std::nullopt;
}

StepAttributes Forward(Node& node, std::initializer_list<std::string_view> names) {
  StepAttributes attributes;
  for (const std::string_view name : names) {
    ForwardOne<int64_t, double, std::string, Ints, std::vector<double>, std::vector<std::string>>(
        node, name, attributes);
  }
  return attributes;
}

StepAttributes WindowAttributes(Node& node) {
  return Forward(node, {"auto_pad", "ceil_mode", "count_include_pad", "dilations", "group",
                        "kernel_shape", "pads", "strides"});
}

Values Step(Node& node, const std::function<Built(Node&)>& convert, const StepInputs& inputs,
            StepAttributes attributes, int64_t count) {
  Values outputs(count, node.Scalar(kFloat32, 0));
  if (!node.status().ok()) return outputs;
  graph::Exprs exprs;
  for (const std::optional<Value>& input : inputs) exprs.push_back(input ? input->expr() : nullptr);
  Node step(node.build().origin().name, node.module(), node.extents(), node.cases(), kStepOpset,
            std::move(exprs), count, std::move(attributes));
  const Built result = convert(step);
  node.Fail(step.status());
  node.Fail(result.status());
  node.Fail(step.CheckAllRead());
  if (!node.status().ok()) return outputs;
  for (int64_t i = 0; i < count; ++i)
    outputs[i] = node.Keep((*result)->Is<graph::Tuple>() ? (*result)->operands.at(i) : *result);
  return outputs;
}

Values StandardOutputs(Node& node, std::string_view op_type, const StepInputs& inputs,
                       StepAttributes attributes, int64_t count) {
  const Converter* converter = FindConverter(kStandardDomain, op_type);
  CHECK(converter != nullptr) << op_type;
  return Step(node, converter->convert, inputs, std::move(attributes), count);
}

Value Standard(Node& node, std::string_view op_type, const StepInputs& inputs,
               StepAttributes attributes) {
  return StandardOutputs(node, op_type, inputs, std::move(attributes), 1)[0];
}

}  // namespace tenon::onnx_import::microsoft
