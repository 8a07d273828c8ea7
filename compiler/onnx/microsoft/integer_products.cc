// Layers that multiply bytes and give floats, which dynamic quantisation writes.

#include "base/status.h"
#include "compiler/onnx/microsoft/families.h"
#include "compiler/onnx/microsoft/quantized.h"
#include "compiler/onnx/microsoft/signature.h"
#include "compiler/onnx/microsoft/standard.h"
#include "compiler/onnx/recurrent.h"

namespace tenon::onnx_import::microsoft {
namespace {

Value WithBias(Node& node, const Value& y, size_t bias) {
  return node.HasInput(bias) ? y + Shaped(node[bias], "bias", {y.extent(-1)}).Cast(kFloat32) : y;
}

Built MatMulIntegerToFloat(Node& node) {
  const Value y = ScaledProduct(node, QuantizedTensor::FromInputs(node, 0, 2, 4),
                                QuantizedTensor::FromInputs(node, 1, 3, 5));
  return WithBias(node, y, 6).Cast(node[2].dtype());
}

Built DynamicQuantizeMatMul(Node& node) {
  const Value y = ScaledProduct(node, QuantizeDynamically(node, node[0]),
                                QuantizedTensor::FromInputs(node, 1, 2, 3));
  return WithBias(node, y, 4).Cast(node[0].dtype());
}

// An LSTM's weights of [directions, depth, width], as one matrix of [depth, directions * width]
// with a scale and a zero point for each column.
QuantizedTensor SideBySide(Node& node, size_t input, size_t scale) {
  const QuantizedTensor weights = QuantizedTensor::FromInputs(node, input, scale, scale + 1);
  const Extent directions = weights.values.extent(0);
  const Extent width = weights.values.extent(2);
  const auto by_column = [&](const Value& parameter, std::string_view name) {
    const Value rows = parameter.rank() == 1 ? Shaped(parameter, name, {directions}).Widen(1)
                                             : Shaped(parameter, name, {directions, width});
    return rows.Broadcast({directions, width}).Reshape({directions * width});
  };
  return {weights.values.MoveAxis(0, 1).Regroup(1, 2, {directions * width}),
          by_column(weights.scale, "scale"), by_column(node[scale + 1], "zero point")};
}

// ONNX Runtime also rounds the hidden state to bytes in each step. Here that stays in float32.
Built DynamicQuantizeLstm(Node& node) {
  enum Input : uint8_t { kX, kW, kR, kB, kWScale = 8, kRScale = 10 };
  const Extent directions = node[kR].extent(0);
  const Extent width = node[kR].extent(2);
  Shaped(node[kW], "W", {directions, node[kX].extent(2), width});
  const QuantizedTensor weights = SideBySide(node, kW, kWScale);
  const Value recurrence = Dequantize(node, SideBySide(node, kR, kRScale), 1)
                               .Regroup(1, 1, {directions, width})
                               .MoveAxis(0, 2);
  StepInputs inputs = {node[kX], std::nullopt, recurrence};
  for (size_t i = kB; i < kWScale; ++i) inputs.push_back(OptionalInput(node, i));
  const auto convert = [&](Node& lstm) {
    return LstmWithProduct(lstm, [&](const Value& rows) {
      const Value product =
          ScaledProduct(node, QuantizeDynamically(node, node.Keep(rows)), weights);
      return lstm.Keep(product);
    });
  };
  return Outputs(Step(node, convert, inputs,
                      Forward(node, {"activation_alpha", "activation_beta", "activations", "clip",
                                     "direction", "hidden_size", "input_forget"}),
                      3));
}

}  // namespace

Converters IntegerProductConverters() {
  using enum Holds;
  return {
      Checked("MatMulIntegerToFloat",
              {{"A", kBytes},
               {"B", kBytes},
               {"a_scale", kFloats},
               {"b_scale", kFloats},
               Optional({"a_zero_point", kBytes}),
               Optional({"b_zero_point", kBytes}),
               Optional({"bias", kFloats, 1})},
              MatMulIntegerToFloat),
      Checked("DynamicQuantizeMatMul",
              {{"A", kFloats},
               {"B", kBytes},
               {"b_scale", kFloats},
               Optional({"b_zero_point", kBytes}),
               Optional({"bias", kFloats, 1})},
              DynamicQuantizeMatMul),
      Checked("DynamicQuantizeLSTM",
              {{"X", kFloats, 3},
               {"W", kBytes, 3},
               {"R", kBytes, 3},
               Optional({"B", kFloats, 2}),
               Optional({"sequence_lens", kIntegers, 1}),
               Optional({"initial_h", kFloats, 3}),
               Optional({"initial_c", kFloats, 3}),
               Optional({"P", kFloats, 2}),
               {"W_scale", kFloats},
               {"W_zero_point", kBytes},
               {"R_scale", kFloats},
               {"R_zero_point", kBytes}},
              DynamicQuantizeLstm),
  };
}

}  // namespace tenon::onnx_import::microsoft
