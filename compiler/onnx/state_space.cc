// ONNX's layers that carry a state of a fixed size from one call to the next.

#include "base/status.h"
#include "compiler/onnx/flow.h"
#include "compiler/onnx/layers.h"
#include "compiler/onnx/microsoft/signature.h"

namespace tenon::onnx_import {
namespace {

using microsoft::Shaped;

// Up to this many taps are written out, which makes the layer one element-wise kernel.
constexpr int64_t kMaxWrittenTaps = 8;

// `padded` is [batch, channels, length + taps - 1], and `weight` is [channels, 1, taps].
Value Depthwise(const Value& padded, const Value& weight, const Extent& length) {
  const Extent taps = weight.extent(2);
  if (taps.most() > kMaxWrittenTaps || taps.is_open()) {
    Composer& composer = padded.composer();
    return (padded.Take(2, composer.Ramp(length).Widen(1) + composer.Ramp(taps)) * weight)
        .Reduce("sum", {3});
  }
  Value sum = padded.Part(2, 0, length) * weight.At(2, 0);
  for (int64_t tap = 1; tap < taps.most(); ++tap)
    sum = sum + padded.Part(2, tap, length) * weight.At(2, tap);
  return sum;
}

Built CausalConvWithState(Node& node) {
  enum Input : uint8_t { kInput, kWeight, kBias, kPast };
  const bool is_swish = node.Choice("activation", {"none", "silu", "swish"}) != "none";
  const Value x = node[kInput];
  const Extent channels = x.extent(1);
  const Extent length = x.extent(2);
  const Extent taps = node[kWeight].extent(2);
  const Value weight = Shaped(node[kWeight], "weight", {channels, 1, taps})
                           .Require(IsLess(0, taps), "its weight has no element for a channel");
  TENON_RETURN_IF_ERROR(node.status());
  const Extent kept = Max(taps - 1, 0);
  const Value padded =
      node.HasInput(kPast)
          ? Concatenate({Shaped(node[kPast], "past_state", {x.extent(0), channels, kept}), x}, 2)
          : x.Pad(2, kept, 0);
  Value y = Depthwise(padded.Promote(), weight.Promote(), length);
  if (node.HasInput(kBias)) y = y + Shaped(node[kBias], "bias", {channels}).Promote().Widen(1);
  if (is_swish) y = y * y.Apply("sigmoid");
  return Outputs({y.Cast(x.dtype()), padded.Part(2, length, kept)});
}

// Each head's state is a matrix of [key features, value features], which takes one token at a time.
Built LinearAttention(Node& node) {
  enum Input : uint8_t { kQuery, kKey, kValue, kPast, kDecay, kBeta };
  node.Ignore("chunk_size");  // A hint for another algorithm.
  const std::string rule = node.Choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const bool decays = rule == "gated" || rule == "gated_delta";
  const bool corrects = rule == "delta" || rule == "gated_delta";
  const int64_t query_heads = microsoft::CountAttribute(node, "q_num_heads");
  const int64_t heads = microsoft::CountAttribute(node, "kv_num_heads");
  TENON_RETURN_IF_ERROR(node.status());
  if (query_heads % heads != 0) return InputError("its kv_num_heads must divide its q_num_heads");
  if (decays != node.HasInput(kDecay) || corrects != node.HasInput(kBeta)) {
    return InputError("its update_rule ", rule, " takes ", decays ? "a" : "no", " decay and ",
                      corrects ? "a" : "no", " beta");
  }
  const DType dtype = node[kQuery].dtype();
  const DType state_dtype = node.HasInput(kPast) ? node[kPast].dtype() : dtype;
  node.PromoteInputs();
  const DType wide = node[kQuery].dtype();
  const Extent batch = node[kQuery].extent(0);
  const Extent length = node[kQuery].extent(1);
  const Extent depth = node[kQuery].extent(2) / query_heads;
  const Extent width = node[kValue].extent(2) / heads;

  // As [length, batch, heads, rows, columns].
  const auto by_token = [&](Input input, std::string_view name, const Extents& each) {
    return Shaped(node[input], name, {batch, length, Product(each)})
        .Regroup(2, 1, each)
        .MoveAxis(1, 0);
  };
  // For an input whose last extent is `least` or `least * factor`: which multiple it is.
  const auto factor_of = [&](Input input, int64_t least, const Extent& factor) {
    return Select(IsEqual(node[input].extent(2), least), 1, factor);
  };
  const Value queries = by_token(kQuery, "query", {heads, query_heads / heads, depth});
  const Value keys = by_token(kKey, "key", {heads, 1, depth});
  const Value values = by_token(kValue, "value", {heads, 1, width});
  const Value gates =
      decays ? by_token(kDecay, "decay", {heads, factor_of(kDecay, heads, depth), 1}).Apply("exp")
             : keys;
  const Value rates = corrects ? by_token(kBeta, "beta", {factor_of(kBeta, 1, heads), 1, 1}) : keys;
  const Extents shape = {batch, heads, depth, width};
  const Value first = node.HasInput(kPast) ? Shaped(node[kPast], "past_state", shape).Cast(wide)
                                           : node.Scalar(wide, 0).Broadcast(shape);

  const Value yes = node.Scalar(kBool, 1);
  const auto turn = [&](const Value& index, const Values& before) {
    const Value key = RowAt(keys, index);
    Value state = decays ? before[0] * RowAt(gates, index) : before[0];
    Value value = RowAt(values, index);
    if (corrects) value = RowAt(rates, index) * (value - MatMul(key, state));
    state = Shaped(state + key.MoveAxis(3, 2) * value, "state", shape);
    return Turn{yes, {state}, {MatMul(RowAt(queries, index), state)}};
  };
  TENON_ASSIGN_OR_RETURN(const Values results, Loop(node.Integer(length), {yes, {first}}, turn));
  const double scale = node.Real("scale", 0);
  const Value y =
      scale != 0 ? results[1] * scale : results[1] / results[1].Like(depth).Apply("sqrt");
  return Outputs({y.WithExtent(0, length)
                      .MoveAxis(0, 1)
                      .Reshape({batch, length, width * query_heads})
                      .Cast(dtype),
                  results[0].Cast(state_dtype)});
}

}  // namespace

Converters StateSpaceConverters() {
  using enum microsoft::Holds;
  using microsoft::Optional;
  return {
      microsoft::Checked("CausalConvWithState",
                         {{"input", kFloats, 3},
                          {"weight", kFloats, 3},
                          Optional({"bias", kFloats, 1}),
                          Optional({"past_state", kFloats, 3})},
                         CausalConvWithState),
      microsoft::Checked("LinearAttention",
                         {{"query", kFloats, 3},
                          {"key", kFloats, 3},
                          {"value", kFloats, 3},
                          Optional({"past_state", kFloats, 4}),
                          Optional({"decay", kFloats, 3}),
                          Optional({"beta", kFloats, 3})},
                         LinearAttention),
  };
}

}  // namespace tenon::onnx_import
