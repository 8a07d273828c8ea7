// ONNX's Attention, as ONNX 1.23 corrects it: scores are capped before they are masked, the queries
// of a padded cache are its last valid positions, and a query that may see no key gives zeros.

#include <cmath>
#include <limits>

#include "base/formats/onnx_tensor.h"
#include "base/status.h"
#include "compiler/onnx/control.h"
#include "compiler/onnx/layers.h"

namespace tenon::onnx_import {
namespace {

enum Input : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kLengths, kInputCount };

constexpr double kMasked = -std::numeric_limits<double>::infinity();

// As [batch, head, position, feature].
Value ByHead(Node& node, Input input) {
  Value x = node[input];
  const std::string_view attribute = input == kQuery ? "q_num_heads" : "kv_num_heads";
  const int64_t heads = node.Int(attribute, 0);
  if (x.rank() == 4) return x;
  if (x.rank() == 3 && heads > 0)
    return x.Regroup(2, 1, {heads, x.extent(2) / heads}).MoveAxis(2, 1);
  return node.Keep(InputError("its inputs need four axes, or three and ", attribute));
}

Value AfterPast(Node& node, Input past, const Value& now) {
  return node.HasInput(past) ? Concatenate({node[past], now}, 2) : now;
}

// Each head of `shared` serves a run of the heads of `own`. Longer runs than 1 get an axis.
Value ProductByGroup(const Value& own, const Value& shared, DType result) {
  const Extent groups = shared.extent(1);
  if (groups == own.extent(1) || groups == 0) return MatMul(own, shared).Cast(result);
  return MatMul(own.Regroup(1, 1, {groups, own.extent(1) / groups}), shared.Unsqueeze(2))
      .Cast(result);
}

Value GroupedProduct(const Value& own, const Value& shared, DType result) {
  const Value product = ProductByGroup(own, shared, result);
  return product.rank() == 4 ? product : product.Regroup(1, 2, {own.extent(1)});
}

// In float32 at least.
Value Scores(Node& node, const Value& query, const Value& key) {
  const Extent features = query.extent(3);
  if (features.is_open() && !node.Find<double>("scale")) {
    const Value products = GroupedProduct(query, key.MoveAxis(3, 2), query.Promote().dtype());
    return products / node.Integer(features).Cast(products.dtype()).Apply("sqrt");
  }
  const double scale = node.Real("scale", 1 / std::sqrt(Real(features.constant().value_or(1))));
  if (query.dtype().is_half()) return GroupedProduct(query, key.MoveAxis(3, 2), kFloat32) * scale;
  const double root = std::sqrt(std::abs(scale));
  return GroupedProduct(query * std::copysign(root, scale), (key * root).MoveAxis(3, 2),
                        query.dtype());
}

// The position of the first query among the keys.
Value FirstPosition(Node& node, const Extent& queries) {
  if (node.HasInput(kPastKey)) return node.Integer(node[kPastKey].extent(2));
  return node.HasInput(kLengths) ? node[kLengths].Widen(3) - queries : node.Scalar(kInt64, 0);
}

Value Masked(Node& node, Value scores) {
  const Extent keys = scores.extent(3);
  if (node.HasInput(kMask)) {
    const Value mask = node[kMask];
    const Extent missing = mask.rank() == 0 || node.AssumesEqual(keys, mask.extent(-1))
                               ? 0
                               : Max(keys - mask.extent(-1), 0);
    const Value bias =
        mask.dtype().is_bool() ? Where(mask, scores.Like(0), kMasked) : mask.Cast(scores.dtype());
    scores = scores + (missing != 0 ? bias.Pad(-1, 0, missing, kMasked) : bias);
  }
  if (node.Flag("is_causal")) {
    const Extent queries = scores.extent(2);
    const Value last = node.Ramp(queries).Widen(1) + FirstPosition(node, queries);
    scores = Where(node.Ramp(keys) <= last, scores, kMasked);
  }
  if (!node.HasInput(kLengths)) return scores;
  return Where(node.Ramp(keys) < node[kLengths].Widen(3), scores, kMasked);
}

Built Attention(Node& node) {
  if (node.HasInput(kPastKey) != node.HasInput(kPastValue))
    return InputError("it needs both past_key and past_value, or neither");
  const int64_t shown = node.Int("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) return InputError("its qk_matmul_output_mode must be from 0 to 3");
  const Value query = ByHead(node, kQuery);
  const Value key = AfterPast(node, kPastKey, ByHead(node, kKey));
  const Value value = AfterPast(node, kPastValue, ByHead(node, kValue));
  TENON_ASSIGN_OR_RETURN(const DType precision,
                         DTypeFromOnnx(static_cast<int32_t>(
                             node.Int("softmax_precision", DTypeToOnnx(query.dtype())))));

  const Value scores = Scores(node, query, key);
  const double cap = node.Real("softcap", 0);
  const Value capped = cap > 0 ? (scores / cap).Apply("tanh") * cap : scores;
  const Value masked = Masked(node, capped);
  const bool may_mask_all = node.HasInput(kMask) || node.HasInput(kLengths);
  const Value weights = masked.Cast(precision == query.dtype() ? scores.dtype() : precision)
                            .Apply(may_mask_all ? "nn.safe_softmax" : "nn.softmax")
                            .Cast(query.dtype());
  Value y = ProductByGroup(weights.Cast(value.dtype()), value, query.dtype());
  if (node[kQuery].rank() == 3) {
    y = y.MoveAxis(-2, 1).Regroup(2, y.rank() - 2, {query.extent(1) * value.extent(3)});
  } else if (y.rank() > 4) {
    y = y.Regroup(1, 2, {query.extent(1)});
  }
  return Outputs(
      {y, key, value, Values{scores, capped, masked, weights}[shown].Cast(query.dtype())});
}

// `x` after the node's subgraph of this name, if it has one.
Value Modified(Node& node, std::string_view name, const Value& x) {
  if (!node.Find<Subgraph>(name)) return x;
  const absl::StatusOr<Subgraph> graph = FindSubgraph(node, name, 1, 1);
  if (!graph.ok()) return node.Keep(graph.status());
  Value result = Call(node, *graph, {x})[0];
  if (!result.expr()->type.is_tensor() || result.dtype() != x.dtype() ||
      result.rank() != x.rank() || SurelyDiffer(result.shape(), x.shape())) {
    return node.Keep(InputError("its ", name, " must give ", x.expr()->type, ", and gives ",
                                result.expr()->type));
  }
  for (int64_t axis = 0; axis < x.rank(); ++axis) result = result.WithExtent(axis, x.extent(axis));
  return result;
}

Built FlexAttention(Node& node) {
  const Value query = node[kQuery];
  if (query.rank() != 4 || node[kKey].rank() != 4 || node[kValue].rank() != 4)
    return InputError("its inputs need four axes");
  TENON_ASSIGN_OR_RETURN(const DType precision,
                         DTypeFromOnnx(static_cast<int32_t>(
                             node.Int("softmax_precision", DTypeToOnnx(query.Promote().dtype())))));
  const Value scores = Modified(node, "score_mod", Scores(node, query, node[kKey]).Cast(precision));
  const Value weights = Modified(node, "prob_mod", scores.Apply("nn.softmax"));
  const Value value = node[kValue].Promote();
  return GroupedProduct(weights.Cast(value.dtype()), value, query.dtype());
}

}  // namespace

Converters FlexAttentionConverters() { return {{"FlexAttention", 3, 3, FlexAttention}}; }

Converters AttentionConverters() { return {{"Attention", 3, kInputCount, Attention}}; }

}  // namespace tenon::onnx_import
