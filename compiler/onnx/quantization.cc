// ONNX's operators on quantised integers.

#include "compiler/onnx/quantization.h"

#include "base/formats/onnx_tensor.h"
#include "base/status.h"
#include "compiler/onnx/layers.h"
#include "compiler/onnx/node.h"

namespace tenon::onnx_import {
namespace {

Built QuantizeLinear(Node& node) {
  node.Ignore("saturate");  // It concerns 8-bit floats alone.
  TENON_ASSIGN_OR_RETURN(const DType dtype, DTypeOr(node, "output_dtype", kUInt8));
  TENON_ASSIGN_OR_RETURN(
      const DType precision,
      DTypeOr(node, "precision", node[1].dtype().is_float() ? node[1].dtype() : kFloat32));
  const Value x = node[0].Cast(precision);
  return Quantized(x / Spread(node, node[1].Cast(precision), x),
                   node.HasInput(2) ? Spread(node, node[2], x) : node.Scalar(dtype, 0));
}

Value CentredInput(Node& node, size_t input, size_t zero, int64_t after) {
  return Centred(node[input], Along(node.InputOr(zero, kInt32, 0), after));
}

Built QLinearMatMul(Node& node) {
  const Value sums = MatMul(CentredInput(node, 0, 2, 1), CentredInput(node, 3, 5, 0));
  const auto scale = [&](size_t input, int64_t after) {
    return Along(node[input].Cast(kFloat32), after);
  };
  return Quantized(sums.Cast(kFloat32) * (scale(1, 1) * scale(4, 0) / scale(6, 1)),
                   Along(node[7], 1));
}

Built QLinearConv(Node& node) {
  const int64_t axes = node[0].rank() - 2;
  Value sums = Convolve(node, CentredInput(node, 0, 2, axes), CentredInput(node, 3, 5, axes + 1));
  if (node.HasInput(8)) sums = sums + PerChannel(node[8], sums);
  return Quantized(
      sums.Cast(kFloat32) * (Along(node[1], axes) * Along(node[4], axes) / Along(node[6], axes)),
      Along(node[7], axes));
}

}  // namespace

Value Spread(Node& node, const Value& parameter, const Value& x) {
  const int64_t block = node.Int("block_size", 0);
  const int64_t axis = node.Int("axis", 1);
  if (block > 0) return parameter.Take(axis, node.Ramp(x.extent(axis)) / Real(block));
  return parameter.count() == 1 ? parameter.Reshape({})
                                : parameter.Widen(x.rank() - 1 - x.Axis(axis));
}

absl::StatusOr<DType> DTypeOr(Node& node, std::string_view attribute, DType fallback) {
  const int64_t code = node.Int(attribute, 0);
  return code == 0 ? fallback : DTypeFromOnnx(static_cast<int32_t>(code));
}

Value Along(const Value& parameter, int64_t after) {
  if (parameter.count() == 1) return parameter.Reshape({});
  return parameter.rank() == 1 ? parameter.Widen(after) : parameter;
}

Value Centred(const Value& x, const Value& zero) { return x.Cast(kInt32) - zero.Cast(kInt32); }

Value Dequantized(const Value& x, const Value& scale, const Value& zero) {
  return Centred(x, zero).Cast(kFloat32) * scale.Cast(kFloat32);
}

// The cast has the reference round the quotient as the model does.
Value Quantized(const Value& quotient, const Value& zero) {
  return quotient.Apply("cast", {}, {{"dtype", quotient.dtype().name()}}).Apply("quantize", {zero});
}

Value DequantizedBlocks(const Value& x, const Value& scales, const Value& zeros,
                        const Blocks& blocks) {
  // The middle of the range moves a signed integer's bits to the codes in the same order.
  const auto codes = [&](const Value& integers) {
    if (!integers.dtype().is_integer() || !x.dtype().is_signed()) return integers;
    return integers.Cast(kUInt8) + Real(1 << (blocks.bits - 1));
  };
  return codes(x).Apply(
      "dequantize_blocks", {scales, codes(zeros)},
      {{"axis", blocks.axis}, {"block_size", blocks.size}, {"bits", blocks.bits}});
}

DynamicBytes::DynamicBytes(const Value& x)
    : DynamicBytes(x, Min(x.Reduce("min", AxesFrom(0, x.rank())), 0)) {}

// A tensor of zeros has the scale 1, as in ONNX Runtime.
DynamicBytes::DynamicBytes(const Value& x, const Value& least)
    : scale([&] {
        const Value range = Max(x.Reduce("max", AxesFrom(0, x.rank())), 0) - least;
        return Where(Equal(range, 0), 1, range / 255);
      }()),
      zero(Quantized((0 - least) / scale, x.composer().Scalar(kUInt8, 0))),
      bytes(Quantized(x / scale, zero)) {}

Built DequantizeIntegers(Node& node, int64_t bits) {
  TENON_ASSIGN_OR_RETURN(const DType dtype, DTypeOr(node, "output_dtype", node[1].dtype()));
  const Value x = node[0];
  if (const int64_t size = node.Int("block_size", 0); size > 0 && bits <= 8) {
    const Blocks blocks = {node.Int("axis", 1), size, bits};
    const Value scales = dtype == node[1].dtype() ? node[1] : node[1].Cast(kFloat32);
    return DequantizedBlocks(x, scales, node.InputOr(2, x.dtype(), 0), blocks).Cast(dtype);
  }
  const Value zero = node.HasInput(2) ? Spread(node, node[2], x) : x.Like(0);
  return Dequantized(x, Spread(node, node[1], x), zero).Cast(dtype);
}

Converters QuantizationConverters() {
  return {
      {"QuantizeLinear", 2, 3, QuantizeLinear},
      {"DequantizeLinear", 2, 3,
       [](Node& node) { return DequantizeIntegers(node, node[0].dtype().bits); }},
      {"DynamicQuantizeLinear", 1, 1,
       [](Node& node) {
         const DynamicBytes quantized(node[0]);
         return Outputs({quantized.bytes, quantized.scale, quantized.zero});
       }},
      {"MatMulInteger", 2, 4,
       [](Node& node) { return MatMul(CentredInput(node, 0, 2, 1), CentredInput(node, 1, 3, 0)); }},
      {"ConvInteger", 2, 4,
       [](Node& node) {
         return Convolve(node, CentredInput(node, 0, 2, 0),
                         CentredInput(node, 1, 3, node[1].rank() - 1));
       }},
      {"QLinearMatMul", 8, 8, QLinearMatMul},
      {"QLinearConv", 8, 9, QLinearConv},
  };
}

}  // namespace tenon::onnx_import
