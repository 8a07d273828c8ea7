// Rotary embeddings, and the attention of a decoder whose cache may have room to spare.
//
// In GroupQueryAttention, row b of the batch has seqlens_k[b] + 1 positions, the new ones included.
// If the new ones are as many as total_sequence_length, they are a prompt, which is padded on the
// right and fills the cache from its start. Otherwise they are the last positions of their row.

#include <limits>
#include <optional>
#include <string>

#include "base/status.h"
#include "compiler/onnx/microsoft/families.h"
#include "compiler/onnx/microsoft/heads.h"
#include "compiler/onnx/microsoft/signature.h"
#include "compiler/onnx/microsoft/standard.h"

namespace tenon::onnx_import::microsoft {
namespace {

// Consecutive positions, as [1, count].
Value PositionsFrom(const Value& first, const Extent& count) {
  return (first.composer().Ramp(count) + first.Cast(kInt64)).Unsqueeze(0);
}

Built RotaryEmbedding(Node& node) {
  RequireDefault(node, "is_packed_batching");
  if (node.Real("scale", 1) != 1)
    return Unsupported("its attribute scale is supported only if it is 1");
  const int64_t turned = 2 * node[2].FixedExtent(1);
  const int64_t stated = node.Int("rotary_embedding_dim", 0);
  if (stated != 0 && stated != turned)
    return InputError("its rotary_embedding_dim must be twice the width of its cos_cache");
  const Extent heads = node.Int("num_heads", 0) == 0 && stated == 0
                           ? node[0].extent(-1) / turned
                           : Extent(CountAttribute(node, "num_heads"));
  const bool is_split = node[0].rank() == 4;
  const Value x = is_split ? node[0] : SplitHeads(node[0], heads);
  if (stated == 0 && SurelyDiffer(x.extent(3), turned))
    node.Fail(InputError("its cos_cache must be half as wide as a head"));
  const Value positions = node[1].rank() == 2
                              ? Shaped(node[1], "position_ids", {x.extent(0), x.extent(2)})
                              : PositionsFrom(Single(node[1], "position_ids"), x.extent(2));
  const Value y = Rotate(x, positions, node[2], node[3], node.Flag("interleaved"));
  return is_split ? y : MergeHeads(y);
}

enum Input : uint8_t {
  kQuery,
  kKey,
  kValue,
  kPastKey,
  kPastValue,
  kLastPositions,
  kTotal,
  kCos,
  kSin,
  kPositionIds,
  kBias,
};

struct Projections {
  Value query;
  Value key;
  Value value;
};

// Each as [batch, head, position, feature].
Projections ReadProjections(Node& node) {
  const int64_t heads = CountAttribute(node, "num_heads");
  const int64_t groups = CountAttribute(node, "kv_num_heads");
  if (heads % groups != 0) node.Fail(InputError("its kv_num_heads must divide its num_heads"));
  if (!node.HasInput(kKey)) {
    const Value all = SplitHeads(node[kQuery], heads + 2 * groups);
    return {all.Part(1, 0, heads), all.Part(1, heads, groups), all.Part(1, heads + groups, groups)};
  }
  const Value query = SplitHeads(node[kQuery], heads);
  const Extents shape = {query.extent(0), query.extent(2), groups * query.extent(3)};
  return {query, SplitHeads(Shaped(node[kKey], "key", shape), groups),
          SplitHeads(Shaped(node[kValue], "value", shape), groups)};
}

// Where the new positions lie in the cache.
struct Placement {
  Extent count;     // Of the new positions.
  Extent total;     // Of the longest row.
  Extent past;      // The positions that the given cache has room for.
  Extent capacity;  // Those of the cache that results.
  Value is_prompt;
  Value lengths;  // [batch]
  Value starts;   // [batch]
  // The same, but it fails unless they suit this node's cache. All layers can share the rest.
  Value checked_starts;
};

Placement ReadPlacement(Node& node) {
  const Extent batch = node[kQuery].extent(0);
  const Extent count = node[kQuery].extent(1);
  const Extent total = Single(node[kTotal], "total_sequence_length").AsExtent();
  const Extent past = node.HasInput(kPastKey) ? node[kPastKey].extent(2) : 0;
  const Value is_prompt = node.Integer(IsEqual(count, total)).Cast(kBool);
  const Value last = node[kLastPositions];
  const Value lengths = Shaped(last.Reshape({last.count()}), "seqlens_k", {batch}).Cast(kInt64) + 1;
  // A start beyond the past, or one that leaves too little room, is an index out of range.
  const Extent choices = Max(Min(past, total - count) + 1, 0);
  const Value starts = Where(is_prompt, 0, lengths - count);
  const Value checked =
      node.Ramp(choices).Apply("take", {Where(starts < 0, choices, starts)}, {{"axis", 0}});
  return {count, total, past, Max(total, past), is_prompt, lengths, starts, checked};
}

// A row of the result has its past, then its new positions, and then zeros.
Value UpdatedCache(Node& node, Input past, std::string_view name, const Value& now,
                   const Placement& placement) {
  const Extents shape = {now.extent(0), now.extent(1), placement.past, now.extent(3)};
  Value cache =
      node.HasInput(past) ? Shaped(node[past], name, shape) : now.Like(0).Broadcast(shape);
  if (const Extent growth = placement.capacity - placement.past; growth != 0) {
    cache = cache.Apply("dyn.pad", {now.Like(0), node.Argument(0), node.Argument(growth)},
                        {{"axis", 2}});
  }
  return cache.Apply("write_rows", {placement.checked_starts, now},
                     {{"axis", 2}, {"mode", std::string("clear")}});
}

// Those of the rotary embedding, as [batch, count].
Value NewPositions(Node& node, const Placement& placement) {
  if (!node.HasInput(kPositionIds)) return placement.starts.Widen(1) + node.Ramp(placement.count);
  const Value ids =
      Shaped(node[kPositionIds], "position_ids", {node[kQuery].extent(0), placement.count})
          .Cast(kInt64);
  // A prompt counts on from the first id alone.
  return Where(placement.is_prompt, PositionsFrom(ids.At(0, 0).At(0, 0), placement.count), ids);
}

// What limits a query's keys besides causality: its row's length, any window, and any bias.
Value ReadMask(Node& node, const Placement& placement) {
  const Value keys = node.Ramp(placement.capacity);
  Value allowed = keys < placement.lengths.Widen(3);
  if (node.Int("local_window_size", -1) != -1) {
    const Value queries = placement.starts.Widen(3) + node.Ramp(placement.count).Widen(1);
    allowed = allowed & (queries - Real(CountAttribute(node, "local_window_size")) < keys);
  }
  if (!node.HasInput(kBias)) return allowed;
  const Value bias =
      Shaped(node[kBias], "attention_bias",
             {node[kBias].extent(0), node[kBias].extent(1), placement.count, placement.total});
  return Where(allowed, bias.Pad(3, 0, placement.capacity - placement.total),
               -std::numeric_limits<double>::infinity());
}

Built GroupQueryAttention(Node& node) {
  RequireDefault(node, "qk_output");
  RequireDefault(node, "sliding_window_cache");
  RequireDefault(node, "causal", 1);
  if (node.Int("smooth_softmax", 0) == 1) return Unsupported("its smooth_softmax is not supported");
  node.Choice("k_quant_type", {"NONE"});
  node.Choice("v_quant_type", {"NONE"});
  node.Ignore("qk_norm_epsilon");  // It concerns only inputs that are refused.
  if (node.HasInput(kKey) != node.HasInput(kValue))
    return InputError("it needs both a key and a value, or neither");
  if (node.HasInput(kPastKey) != node.HasInput(kPastValue))
    return InputError("it needs both past_key and past_value, or neither");

  auto [query, key, value] = ReadProjections(node);
  const Placement placement = ReadPlacement(node);
  const bool is_interleaved = node.Flag("rotary_interleaved");
  if (node.Flag("do_rotary")) {
    if (!node.HasInput(kCos) || !node.HasInput(kSin))
      return InputError("with do_rotary, it needs cos_cache and sin_cache");
    const Value positions = NewPositions(node, placement);
    query = Rotate(query, positions, node[kCos], node[kSin], is_interleaved);
    key = Rotate(key, positions, node[kCos], node[kSin], is_interleaved);
  }
  const Value keys = UpdatedCache(node, kPastKey, "past_key", key, placement);
  const Value values = UpdatedCache(node, kPastValue, "past_value", value, placement);

  StepAttributes attributes = Forward(node, {"softcap"});
  attributes["is_causal"] = int64_t{1};
  attributes["q_num_heads"] = CountAttribute(node, "num_heads");
  if (const double scale = node.Real("scale", 0); scale != 0) attributes["scale"] = scale;
  const Value y = Standard(node, "Attention",
                           {MergeHeads(query), keys, values, ReadMask(node, placement),
                            std::nullopt, std::nullopt, placement.starts + placement.count},
                           attributes);
  return Outputs({y, keys, values});
}

}  // namespace

Converters DecoderConverters() {
  using enum Holds;
  return {
      Checked("RotaryEmbedding",
              {{"input", kFloats},
               {"position_ids", kIntegers},
               {"cos_cache", kFloats, 2},
               {"sin_cache", kFloats, 2}},
              RotaryEmbedding),
      Checked("GroupQueryAttention",
              {{"query", kFloats, 3},
               Optional({"key", kFloats, 3}),
               Optional({"value", kFloats, 3}),
               Optional({"past_key", kAnything, 4}),
               Optional({"past_value", kAnything, 4}),
               {"seqlens_k", kIntegers},
               {"total_sequence_length", kIntegers},
               Optional({"cos_cache", kFloats, 2}),
               Optional({"sin_cache", kFloats, 2}),
               Optional({"position_ids", kIntegers, 2}),
               Optional({"attention_bias", kFloats, 4}),
               Refused("head_sink"),
               Refused("k_scale"),
               Refused("v_scale"),
               Refused("q_norm_weight"),
               Refused("k_norm_weight"),
               Refused("query_seqlens")},
              GroupQueryAttention),
  };
}

}  // namespace tenon::onnx_import::microsoft
