// The attention of encoders, and of decoders whose cache holds just the past.

#include <optional>

#include "base/status.h"
#include "compiler/onnx/layers.h"
#include "compiler/onnx/microsoft/families.h"
#include "compiler/onnx/microsoft/heads.h"
#include "compiler/onnx/microsoft/quantized.h"
#include "compiler/onnx/microsoft/signature.h"
#include "compiler/onnx/microsoft/standard.h"

namespace tenon::onnx_import::microsoft {
namespace {

// All but the mask are [batch, head, position, feature], or for the bias, [.., .., query, key].
struct Operands {
  Value query;
  Value key;
  Value value;
  std::optional<Value> mask;
  std::optional<Value> bias;
  std::optional<Value> past_key;
  std::optional<Value> past_value;
};

// Which keys a mask allows, as [batch, 1, queries or 1, keys].
Value Allowed(Node& node, const Value& mask, const Extent& batch, const Extent& queries,
              const Extent& keys) {
  if (mask.rank() == 2) {
    // Either axis may broadcast.
    return (0 < mask.Broadcast({batch, keys})).Reshape({batch, 1, 1, keys});
  }
  if (mask.rank() == 3) return (0 < Shaped(mask, "mask", {batch, queries, keys})).Unsqueeze(1);
  if (mask.rank() != 1) return node.Keep(Unsupported("its mask may have 1, 2 or 3 axes"));
  // Each row's end, which may be followed by each row's start.
  const Value bounds = mask.Cast(kInt64).Require(
      Max(IsEqual(mask.count(), batch), IsEqual(mask.count(), 2 * batch)),
      "a mask of one axis must have one or two entries for each row of the batch");
  Value before_end = node.Ramp(keys) < bounds.Part(0, 0, batch).Widen(3);
  if (mask.count() == batch) return before_end;
  const Value starts = bounds.Pad(0, 0, batch).Part(0, batch, batch);
  return before_end & (starts.Widen(3) <= node.Ramp(keys));
}

// The output as [batch, position, head * feature], and the keys and the values with their past.
Values Attend(Node& node, Operands operands) {
  const Extent batch = operands.query.extent(0);
  const Extent heads = operands.query.extent(1);
  const Extent queries = operands.query.extent(2);
  const Extent features = operands.query.extent(3);
  const Extent value_features = operands.value.extent(3);
  Extent keys = operands.key.extent(2);
  operands.key = Shaped(operands.key, "key", {batch, heads, keys, features});
  operands.value = Shaped(operands.value, "value", {batch, heads, keys, value_features});
  const bool is_causal = node.Flag("unidirectional");
  if (is_causal) {
    operands.key = operands.key.Require(
        IsEqual(keys, queries), "if it is unidirectional, it must have a new key for each query");
  }
  if (operands.past_key && operands.past_value) {
    const Extent past = operands.past_key->extent(2);
    operands.past_key = Shaped(*operands.past_key, "past key", {batch, heads, past, features});
    operands.past_value =
        Shaped(*operands.past_value, "past value", {batch, heads, past, value_features});
    keys = past + keys;
  }

  std::optional<Value> bias;
  if (operands.bias) {
    const Value given = operands.bias->Promote();
    bias = Shaped(given, "attention_bias", {given.extent(0), given.extent(1), queries, keys});
  }
  // It is finite, so a row whose keys are all masked weighs them as if none were.
  const double penalty = node.Real("mask_filter_value", -10000);
  if (operands.mask) {
    const Value masked = Where(Allowed(node, *operands.mask, batch, queries, keys),
                               node.Scalar(operands.query.Promote().dtype(), 0), penalty);
    bias = bias ? *bias + masked : masked;
  }
  StepAttributes attributes = {{"is_causal", int64_t{is_causal}}};
  if (const double scale = node.Real("scale", 0); scale != 0) attributes["scale"] = scale;
  Values outputs = StandardOutputs(
      node, "Attention",
      {operands.query, operands.key, operands.value, bias, operands.past_key, operands.past_value},
      attributes, 3);
  outputs[0] = MergeHeads(outputs[0]);
  return outputs;
}

// `projected` has the queries, the keys and the values side by side. `past` has the last two
// stacked.
Built SelfAttention(Node& node, const Value& projected, const std::optional<Value>& mask,
                    const std::optional<Value>& past, const std::optional<Value>& bias) {
  RequireDefault(node, "do_rotary");
  RequireDefault(node, "rotary_embedding_dim");
  RequireDefault(node, "past_present_share_buffer");
  const int64_t heads = CountAttribute(node, "num_heads");
  const int64_t width = projected.FixedExtent(2);
  const Ints sizes = node.List("qkv_hidden_sizes", Ints(3, width / 3));
  TENON_RETURN_IF_ERROR(node.status());
  if (sizes.size() != 3 || sizes[0] < 1 || sizes[0] > width / 2 || sizes[1] != sizes[0] ||
      sizes[2] != width - 2 * sizes[0]) {
    return InputError("the ", width, " columns of its weights do not fit its qkv_hidden_sizes, ",
                      "which by default are three equal parts");
  }
  const auto part = [&](int64_t index) {
    return SplitHeads(projected.Part(2, index * sizes[0], sizes[index]), heads);
  };
  Operands operands = {part(0), part(1), part(2), mask, bias};
  if (past) {
    if (past->extent(0) != 2) return InputError("its past must stack the keys and the values");
    operands.past_key = past->At(0, 0);
    operands.past_value = past->At(0, 1);
  }
  const Values outputs = Attend(node, operands);
  if (node.output_count() < 2) return outputs[0];
  return Outputs({outputs[0], Stack({outputs[1], outputs[2]}, 0)});
}

Value WithBias(Node& node, const Value& product) {
  if (!node.HasInput(2)) return product;
  return product.Promote() + Shaped(node[2], "bias", {product.extent(-1)}).Promote();
}

Built Attention(Node& node) {
  const Value projected = WithBias(node, MatMul(node[0], node[1])).Cast(node[0].dtype());
  return SelfAttention(node, projected, OptionalInput(node, 3), OptionalInput(node, 4),
                       OptionalInput(node, 5));
}

Built QAttention(Node& node) {
  const Value product = ScaledProduct(node, QuantizedTensor::FromInputs(node, 0, 3, 6),
                                      QuantizedTensor::FromInputs(node, 1, 4, 7));
  return SelfAttention(node, WithBias(node, product).Cast(node[2].dtype()), OptionalInput(node, 5),
                       OptionalInput(node, 8), std::nullopt);
}

Built MultiHeadAttention(Node& node) {
  enum Input : uint8_t { kQuery, kKey, kValue, kBias, kMask, kScoreBias, kPastKey, kPastValue };
  if (node[kQuery].rank() == 5 || (node.HasInput(kKey) && node[kKey].rank() == 5))
    return Unsupported("packed queries, keys and values are not supported");
  if (!node.HasInput(kKey) || !node.HasInput(kValue))
    return InputError("it needs a key and a value");
  const int64_t heads = CountAttribute(node, "num_heads");
  const Extent width = node[kQuery].extent(-1);
  const Extent value_width = node[kValue].extent(-1) * (node[kValue].rank() == 4 ? heads : 1);
  const auto by_head = [&](Input input, const Extent& first, const Extent& count) {
    // Keys and values that are split already come from a cache, and have had their bias.
    if (input != kQuery && node[input].rank() == 4) return node[input];
    if (!node.HasInput(kBias)) return SplitHeads(node[input], heads);
    const Value bias = Shaped(node[kBias], "bias", {2 * width + value_width});
    return SplitHeads(node[input] + bias.Part(0, first, count), heads);
  };
  return Outputs(Attend(node, {by_head(kQuery, 0, width), by_head(kKey, width, width),
                               by_head(kValue, 2 * width, value_width), OptionalInput(node, kMask),
                               OptionalInput(node, kScoreBias), OptionalInput(node, kPastKey),
                               OptionalInput(node, kPastValue)}));
}

}  // namespace

Converters AttentionConverters() {
  using enum Holds;
  return {
      Checked("Attention",
              {{"input", kFloats, 3},
               {"weights", kFloats, 2},
               Optional({"bias", kFloats, 1}),
               Optional({"mask_index", kIntegers}),
               Optional({"past", kFloats, 5}),
               Optional({"attention_bias", kFloats, 4}),
               Refused("past_sequence_length")},
              Attention),
      Checked("QAttention",
              {{"input", kBytes, 3},
               {"weight", kBytes, 2},
               {"bias", kFloats, 1},
               {"input_scale", kFloats},
               {"weight_scale", kFloats},
               Optional({"mask_index", kIntegers}),
               Optional({"input_zero_point", kBytes}),
               Optional({"weight_zero_point", kBytes}),
               Optional({"past", kFloats, 5})},
              QAttention),
      Checked("MultiHeadAttention",
              {{"query", kFloats},
               Optional({"key", kFloats}),
               Optional({"value", kFloats}),
               Optional({"bias", kFloats, 1}),
               Optional({"key_padding_mask", kIntegers}),
               Optional({"attention_bias", kFloats, 4}),
               Optional({"past_key", kFloats, 4}),
               Optional({"past_value", kFloats, 4}),
               Refused("past_sequence_length"),
               Refused("cache_indirection")},
              MultiHeadAttention),
  };
}

}  // namespace tenon::onnx_import::microsoft
