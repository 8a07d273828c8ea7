// Layer norms, with the sums and the embeddings that come before them.

#include <functional>
#include <optional>

#include "base/status.h"
#include "compiler/onnx/microsoft/families.h"
#include "compiler/onnx/microsoft/quantized.h"
#include "compiler/onnx/microsoft/signature.h"
#include "compiler/onnx/microsoft/standard.h"

namespace tenon::onnx_import::microsoft {
namespace {

constexpr double kFusedEpsilon = 1e-12;

// The reciprocal of the root mean square. It keeps its axes.
Value InverseRms(const Value& x, int64_t first_axis, double epsilon) {
  const Value mean =
      (x * x).Reduce("mean", AxesFrom(x.Axis(first_axis), x.rank()), /*keeps_axes=*/true);
  return 1 / (mean + epsilon).Apply("sqrt");
}

Built SimplifiedLayerNormalization(Node& node) {
  node.Ignore("stash_type");  // The mean is in float32 at least.
  const Value x = node[0].Promote();
  const Value inverse = InverseRms(x, node.Int("axis", -1), node.Real("epsilon", 1e-5));
  const Value y = Shaped(x * inverse * node[1].Cast(x.dtype()), "scaled input", x.shape());
  return Outputs({y.Cast(node[1].dtype()), inverse.Cast(kFloat32)});
}

// Along the last axis. It gives the result, the mean and the reciprocal of the deviation.
Values LayerNorm(Node& node, const Value& x, const Value& gamma, const std::optional<Value>& beta) {
  StepInputs inputs = {x, Shaped(gamma, "gamma", {x.extent(-1)})};
  if (beta) inputs.emplace_back(Shaped(*beta, "beta", {x.extent(-1)}));
  return StandardOutputs(node, "LayerNormalization", inputs,
                         {{"epsilon", node.Real("epsilon", kFusedEpsilon)}}, 3);
}

// The sum of the input, the skip connection and any bias.
Value SkipSum(Node& node, size_t bias) {
  Value sum = node[0].Promote();
  if (node.HasInput(bias)) sum = sum + Shaped(node[bias], "bias", {sum.extent(-1)}).Promote();
  sum = sum + node[1].Promote();
  if (sum.rank() == node[0].rank() && !SurelyDiffer(sum.shape(), node[0].shape())) return sum;
  return node.Keep(InputError("its skip does not fit its input"));
}

Built SkipLayerNormalization(Node& node) {
  const DType dtype = node[0].dtype();
  const Value sum = SkipSum(node, 4);
  const Values norm = LayerNorm(node, sum, node[2], OptionalInput(node, 3));
  return Outputs({norm[0].Cast(dtype), norm[1], norm[2], sum.Cast(dtype)});
}

Built SkipSimplifiedLayerNormalization(Node& node) {
  const DType dtype = node[0].dtype();
  const Value sum = SkipSum(node, 3);
  const Value inverse = InverseRms(sum, -1, node.Real("epsilon", kFusedEpsilon));
  const Value y = sum * inverse * Shaped(node[2], "gamma", {sum.extent(-1)}).Promote();
  const Value mean = node.Scalar(kFloat32, 0).Broadcast(inverse.shape());
  return Outputs({y.Cast(dtype), mean, inverse.Cast(kFloat32), sum.Cast(dtype)});
}

// The first inputs of EmbedLayerNormalization and of its quantised form.
enum Input : uint8_t { kIds, kSegmentIds, kWords, kPositions, kSegments, kGamma, kBeta, kMask };

// `as_floats` gets the index of a table or a parameter, and elements of that input.
Built EmbedAndNormalize(Node& node, const Value& positions, DType dtype,
                        const std::function<Value(Input, const Value&)>& as_floats) {
  if (node.HasInput(kSegmentIds) != node.HasInput(kSegments))
    return InputError("it needs both segment_ids and segment_embedding, or neither");
  const Extents tokens = node[kIds].shape();
  const Extent hidden = node[kWords].extent(1);
  const auto look_up = [&](Input table, const Value& ids) {
    const Value rows = Shaped(node[table], "embedding", {node[table].extent(0), hidden});
    return as_floats(table, Standard(node, "Gather", {rows, ids}));
  };
  Value sum = look_up(kWords, node[kIds]) + look_up(kPositions, positions);
  if (node.HasInput(kSegments))
    sum = sum + look_up(kSegments, Shaped(node[kSegmentIds], "segment_ids", tokens));
  const Value y =
      LayerNorm(node, sum, as_floats(kGamma, node[kGamma]), as_floats(kBeta, node[kBeta]))[0];
  const Value lengths =
      node.HasInput(kMask)
          ? Equal(Shaped(node[kMask], "mask", tokens), 1).Cast(kInt32).Reduce("sum", {1})
          : node.Scalar(kInt32, 0).Broadcast({tokens[0]});
  return Outputs({y.Cast(dtype), lengths, sum.Cast(dtype)});
}

Built EmbedLayerNormalization(Node& node) {
  constexpr size_t kPositionIds = 8;
  node.Ignore("mask_index_type");  // It concerns ONNX Runtime's shape inference alone.
  const Extent length = node[kIds].extent(1);
  const Value positions =
      node.HasInput(kPositionIds)
          ? Shaped(node[kPositionIds], "position_ids", {node[kPositionIds].extent(0), length})
          : node.Ramp(length);
  return EmbedAndNormalize(node, positions, node[kWords].dtype(),
                           [](Input, const Value& values) { return values.Promote(); });
}

Built QEmbedLayerNormalization(Node& node) {
  // The scales, and then the zero points, are in the order of what they belong to.
  constexpr size_t kToScale = 6;
  constexpr size_t kToZero = 11;
  if (node.HasInput(kSegments) && !node.HasInput(kSegments + kToScale))
    return InputError("its input segment_embedding_scale is missing");
  const auto dequantize = [&](Input input, const Value& values) {
    QuantizedTensor tensor =
        QuantizedTensor::FromInputs(node, input, input + kToScale, input + kToZero);
    tensor.values = values;
    return Dequantize(node, tensor);
  };
  return EmbedAndNormalize(node, node.Ramp(node[kIds].extent(1)), kFloat32, dequantize);
}

}  // namespace

Converters NormConverters() {
  using enum Holds;
  return {
      Checked("SkipLayerNormalization",
              {{"input", kFloats},
               {"skip", kFloats},
               {"gamma", kFloats, 1},
               Optional({"beta", kFloats, 1}),
               Optional({"bias", kFloats, 1})},
              SkipLayerNormalization),
      Checked("SkipSimplifiedLayerNormalization",
              {{"input", kFloats},
               {"skip", kFloats},
               {"gamma", kFloats, 1},
               Optional({"bias", kFloats, 1})},
              SkipSimplifiedLayerNormalization),
      Checked("EmbedLayerNormalization",
              {{"input_ids", kIntegers, 2},
               Optional({"segment_ids", kIntegers, 2}),
               {"word_embedding", kFloats, 2},
               {"position_embedding", kFloats, 2},
               Optional({"segment_embedding", kFloats, 2}),
               {"gamma", kFloats, 1},
               {"beta", kFloats, 1},
               Optional({"mask", kIntegers, 2}),
               Optional({"position_ids", kIntegers, 2})},
              EmbedLayerNormalization),
      Checked("QEmbedLayerNormalization",
              {{"input_ids", kIntegers, 2},
               Optional({"segment_ids", kIntegers, 2}),
               {"word_embedding_quant", kBytes, 2},
               {"position_embedding_quant", kBytes, 2},
               Optional({"segment_embedding", kBytes, 2}),
               {"gamma_quant", kBytes, 1},
               {"beta_quant", kBytes, 1},
               Optional({"mask", kIntegers, 2}),
               {"word_embedding_scale", kFloats},
               {"position_embedding_scale", kFloats},
               Optional({"segment_embedding_scale", kFloats}),
               {"gamma_scale", kFloats},
               {"beta_scale", kFloats},
               {"word_embedding_zero_point", kBytes},
               {"position_embedding_zero_point", kBytes},
               Optional({"segment_embedding_zero_point", kBytes}),
               {"gamma_zero_point", kBytes},
               {"beta_zero_point", kBytes}},
              QEmbedLayerNormalization),
  };
}

Converters UnofficialConverters() {
  using enum Holds;
  return {Checked("SimplifiedLayerNormalization", {{"X", kFloats}, {"scale", kFloats}},
                  SimplifiedLayerNormalization)};
}

}  // namespace tenon::onnx_import::microsoft
