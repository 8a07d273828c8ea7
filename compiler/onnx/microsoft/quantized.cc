#include "compiler/onnx/microsoft/quantized.h"

#include "base/status.h"
#include "compiler/onnx/microsoft/signature.h"
#include "compiler/onnx/microsoft/standard.h"

namespace tenon::onnx_import::microsoft {
QuantizedTensor QuantizedTensor::FromInputs(Node& node, size_t values, size_t scale, size_t zero) {
  if (node.HasInput(zero) && node[zero].dtype() != node[values].dtype()) {
    node.Fail(InputError("its input ", values, " is ", node.input(values)->type,
                         ", and the zero point of that is ", node.input(zero)->type));
  }
  return {node[values], node[scale], OptionalInput(node, zero)};
}

QuantizedTensor QuantizeDynamically(Node& node, const Value& x) {
  const Values outputs = StandardOutputs(node, "DynamicQuantizeLinear", {x}, {}, 3);
  return {outputs[0], outputs[1], outputs[2]};
}

Value Dequantize(Node& node, const QuantizedTensor& x, std::optional<int64_t> axis) {
  const auto fitted = [&](const Value& parameter, std::string_view name) {
    return axis && parameter.count() != 1 ? Shaped(parameter, name, {x.values.extent(*axis)})
                                          : Single(parameter, name);
  };
  StepInputs inputs = {x.values, fitted(x.scale, "scale")};
  if (x.zero) inputs.emplace_back(fitted(*x.zero, "zero point"));
  return Standard(node, "DequantizeLinear", inputs, {{"axis", axis.value_or(0)}});
}

Value Quantize(Node& node, const Value& x, size_t scale, size_t zero, DType dtype) {
  return Standard(node, "QuantizeLinear",
                  {x, Single(node[scale], "output's scale"),
                   Single(node.InputOr(zero, dtype, 0), "output's zero point")});
}

Value ScaledProduct(Node& node, const QuantizedTensor& a, const QuantizedTensor& b) {
  std::optional<Value> zero;
  if (a.zero) zero = Single(*a.zero, "first factor's zero point");
  const Value sums = Standard(node, "MatMulInteger", {a.values, b.values, zero, b.zero});
  const Value scale = a.scale.Cast(kFloat32) * b.scale.Cast(kFloat32);
  return Shaped(sums.Cast(kFloat32) * (scale.count() == 1 ? scale.Reshape({}) : scale),
                "scaled product", sums.shape());
}

}  // namespace tenon::onnx_import::microsoft
