// Operators from bytes to bytes, which the quantiser's QOperator form has. Each dequantises its
// inputs, applies a standard operator, and quantises the result.

#include <functional>
#include <utility>
#include <vector>

#include "base/status.h"
#include "compiler/onnx/microsoft/families.h"
#include "compiler/onnx/microsoft/quantized.h"
#include "compiler/onnx/microsoft/signature.h"
#include "compiler/onnx/microsoft/standard.h"

namespace tenon::onnx_import::microsoft {
namespace {

// The input at `first`, by the scale and the zero point that follow it.
Value Dequantized(Node& node, size_t first) {
  return Dequantize(node, QuantizedTensor::FromInputs(node, first, first + 1, first + 2));
}

// Applies `layer`, which takes images with their channels first, to those in the given layout.
Value InLayout(bool is_channels_last, const Value& x,
               const std::function<Value(const Value&)>& layer) {
  return is_channels_last ? layer(x.MoveAxis(-1, 1)).MoveAxis(1, -1) : layer(x);
}

Converter Unary(std::string_view op_type, std::function<Value(Node&, const Value&)> formula) {
  using enum Holds;
  return Checked(op_type,
                 {{"X", kBytes},
                  {"X_scale", kFloats},
                  Optional({"X_zero_point", kBytes}),
                  {"Y_scale", kFloats},
                  Optional({"Y_zero_point", kBytes})},
                 [formula = std::move(formula)](Node& node) {
                   return Quantize(node, formula(node, Dequantized(node, 0)), 3, 4,
                                   node[0].dtype());
                 });
}

Converter Binary(std::string_view op_type, std::string_view standard) {
  using enum Holds;
  return Checked(op_type,
                 {{"A", kBytes},
                  {"A_scale", kFloats},
                  Optional({"A_zero_point", kBytes}),
                  {"B", kBytes},
                  {"B_scale", kFloats},
                  Optional({"B_zero_point", kBytes}),
                  {"C_scale", kFloats},
                  Optional({"C_zero_point", kBytes})},
                 [standard](Node& node) {
                   const Value y =
                       Standard(node, standard, {Dequantized(node, 0), Dequantized(node, 3)});
                   return Quantize(node, y, 6, 7, node[0].dtype());
                 });
}

Converter Pool(std::string_view op_type, std::string_view standard) {
  return Unary(op_type, [standard](Node& node, const Value& x) {
    return InLayout(node.Flag("channels_last"), x, [&](const Value& images) {
      return Standard(node, standard, {images}, WindowAttributes(node));
    });
  });
}

Value LeakyRelu(Node& node, const Value& x) {
  return Standard(node, "LeakyRelu", {x}, Forward(node, {"alpha"}));
}

// Before opset 13, a softmax was over all the axes from its own on.
Value Softmax(Node& node, const Value& x) {
  const int64_t axis = x.Axis(node.Int("axis", -1));
  if (CountAttribute(node, "opset") >= 13) return Standard(node, "Softmax", {x}, {{"axis", axis}});
  return Standard(node, "Softmax", {AsMatrix(x, axis)}).Reshape(x.shape());
}

Built QLinearConcat(Node& node) {
  const std::optional<int64_t> axis = node.Find<int64_t>("axis");
  if (!axis) return InputError("it needs an axis");
  if (node.inputs().size() % 3 != 2)
    return InputError("each of its tensors must be followed by a scale and a zero point");
  const DType dtype = node[1].dtype();
  if (dtype != kInt8 && dtype != kUInt8)
    return InputError("its Y_zero_point must be int8 or uint8");
  StepInputs parts;
  for (size_t first = 2; first < node.inputs().size(); first += 3) {
    if (node[first].dtype() != dtype) return InputError("its input ", first, " must be ", dtype);
    parts.emplace_back(Dequantized(node, first));
  }
  return Quantize(node, Standard(node, "Concat", parts, {{"axis", *axis}}), 0, 1, dtype);
}

Built QLinearWhere(Node& node) {
  const Value y = Where(node[0], Dequantized(node, 1), Dequantized(node, 4));
  return Quantize(node, y, 7, 8, node[1].dtype());
}

Built QGemm(Node& node) {
  const QuantizedTensor a = QuantizedTensor::FromInputs(node, 0, 1, 2);
  const QuantizedTensor b = QuantizedTensor::FromInputs(node, 3, 4, 5);
  StepInputs inputs = {Dequantize(node, a), Dequantize(node, b, node.Flag("transB") ? 0 : 1)};
  // The bias is in the units of the integers' sums, so alpha scales it too.
  if (node.HasInput(6)) {
    const Value unit = Single(a.scale, "a_scale") * b.scale;
    const Value bias = node[6];
    inputs.emplace_back(unit.count() == 1 || (bias.rank() == 1 && bias.count() == unit.count())
                            ? Dequantize(node, {bias, unit}, 0)
                            : bias.Cast(unit.dtype()) * unit);
  }
  StepAttributes attributes = Forward(node, {"alpha", "transA", "transB"});
  attributes["beta"] = node.Real("alpha", 1);
  const Value y = Standard(node, "Gemm", inputs, std::move(attributes));
  if (node.HasInput(7) != node.HasInput(8))
    return InputError("it needs both y_scale and y_zero_point, or neither");
  return node.HasInput(7) ? Quantize(node, y, 7, 8, node[8].dtype()) : y;
}

Built QLinearConv(Node& node) {
  return InLayout(node.Flag("channels_last"), node[0], [&](const Value& images) {
    StepInputs inputs = {images};
    for (size_t i = 1; i < node.inputs().size(); ++i) inputs.push_back(OptionalInput(node, i));
    return Standard(node, "QLinearConv", inputs, WindowAttributes(node));
  });
}

Built NhwcMaxPool(Node& node) {
  return InLayout(/*is_channels_last=*/true, node[0], [&](const Value& images) {
    return Standard(node, "MaxPool", {images}, WindowAttributes(node));
  });
}

// The domain's own copy of a standard operator, which gave old opsets its 4- and 16-bit types.
Converter Copy(std::string_view op_type, std::vector<Parameter> parameters) {
  return Checked(op_type, std::move(parameters), [op_type](Node& node) {
    return Standard(node, op_type, {node[0], node[1], OptionalInput(node, 2)},
                    Forward(node, {"axis", "output_dtype"}));
  });
}

}  // namespace

Converters QLinearConverters() {
  using enum Holds;
  return {
      Copy("QuantizeLinear", {{"x", kFloats}, {"y_scale", kFloats}, Optional({"y_zero_point"})}),
      Copy("DequantizeLinear", {{"x"}, {"x_scale", kFloats}, Optional({"x_zero_point"})}),
      Binary("QLinearAdd", "Add"),
      Binary("QLinearMul", "Mul"),
      Unary("QLinearSigmoid",
            [](Node& node, const Value& x) { return Standard(node, "Sigmoid", {x}); }),
      Unary("QLinearLeakyRelu", LeakyRelu),
      Unary("QLinearSoftmax", Softmax),
      Pool("QLinearAveragePool", "AveragePool"),
      Pool("QLinearGlobalAveragePool", "GlobalAveragePool"),
      {"QLinearConcat", 5, Converter::kAnyCount, QLinearConcat},
      Checked("QLinearWhere",
              {{"condition", kBools},
               {"X", kBytes},
               {"x_scale", kFloats},
               {"x_zero_point", kBytes},
               {"Y", kBytes},
               {"y_scale", kFloats},
               {"y_zero_point", kBytes},
               {"z_scale", kFloats},
               {"z_zero_point", kBytes}},
              QLinearWhere),
      Checked("QGemm",
              {{"A", kBytes, 2},
               {"a_scale", kFloats},
               {"a_zero_point", kBytes},
               {"B", kBytes, 2},
               {"b_scale", kFloats},
               Optional({"b_zero_point", kBytes}),
               Optional({"C", kIntegers}),
               Optional({"y_scale", kFloats}),
               Optional({"y_zero_point", kBytes})},
              QGemm),
      Checked("QLinearConv",
              {{"x", kBytes},
               {"x_scale", kFloats},
               {"x_zero_point", kBytes},
               {"w", kBytes},
               {"w_scale", kFloats},
               {"w_zero_point", kBytes},
               {"y_scale", kFloats},
               {"y_zero_point", kBytes},
               Optional({"B", kIntegers, 1})},
              QLinearConv),
      Checked("NhwcMaxPool", {{"x", kBytes}}, NhwcMaxPool),
  };
}

}  // namespace tenon::onnx_import::microsoft
