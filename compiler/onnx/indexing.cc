// ONNX's operators that read or write at positions which are data.

#include <algorithm>

#include "base/status.h"
#include "compiler/onnx/algorithms.h"
#include "compiler/onnx/node.h"

namespace tenon::onnx_import {
namespace {

Converter Indexing(std::string_view op_type, std::string_view op) {
  return {op_type, 2, 2, [op](Node& node) {
            return node[0].Apply(op, {node[1]}, {{"axis", node.Int("axis", 0)}});
          }};
}

// ONNX has each tuple of indices on the last axis, and gather_nd on the first.
Built GatherNd(Node& node) {
  return node[0].Apply("gather_nd", {node[1].MoveAxis(-1, 0)},
                       {{"batch_dims", node.Int("batch_dims", 0)}});
}

// Sums and products of halves are rounded only once.
Built Scatter(Node& node, std::string_view op, const Value& indices, const Value& updates,
              Attributes attributes) {
  const std::string mode = node.Choice("reduction", {"none", "add", "mul", "min", "max"});
  attributes["mode"] = mode == "none" ? "update" : mode;
  const auto wide = [&](const Value& x) {
    return mode == "add" || mode == "mul" ? x.Promote() : x;
  };
  return wide(node[0]).Apply(op, {indices, wide(updates)}, attributes).Cast(node[0].dtype());
}

Built ScatterElements(Node& node) {
  return Scatter(node, "scatter_elements", node[1], node[2], {{"axis", node.Int("axis", 0)}});
}

Built ScatterNd(Node& node) {
  const Value data = node[0];
  const Value indices = node[1];
  // Where the length of a tuple of indices is open, the ranks tell it.
  const int64_t depth =
      indices.extent(-1).constant().value_or(indices.rank() - 1 + data.rank() - node[2].rank());
  if (indices.rank() < 1 || depth < 1 || depth > data.rank())
    return InputError("its indices do not fit its data");
  Extents shape(indices.shape().begin(), indices.shape().end() - 1);
  shape.insert(shape.end(), data.shape().begin() + depth, data.shape().end());
  // Exporters may leave out, or add, axes of extent 1.
  const Value updates = node[2].rank() == std::ssize(shape) ? node[2] : node[2].Reshape(shape);
  return Scatter(node, "scatter_nd", indices.WithExtent(-1, depth).MoveAxis(-1, 0), updates, {});
}

// Reads, for each position along an axis, from another that depends on the batch.
Value Rearrange(const Value& x, int64_t axis, const Value& sources, const Extents& shape) {
  return x.Gather(axis, Min(Max(sources, 0), x.extent(axis) - 1).Broadcast(shape));
}

Built TensorScatter(Node& node) {
  const Value cache = node[0];
  const int64_t axis = cache.Axis(node.Int("axis", -2));
  const Value starts =
      node.HasInput(2) ? node[2] : node.Scalar(kInt64, 0).Broadcast({cache.extent(0)});
  const bool wraps = node.Choice("mode", {"linear", "circular"}) == "circular";
  return cache.Apply("write_rows", {starts, node[1]},
                     {{"axis", axis}, {"mode", std::string(wraps ? "wrap" : "keep")}});
}

Built ReverseSequence(Node& node) {
  const Value x = node[0];
  const int64_t axis = x.Axis(node.Int("time_axis", 0));
  const Value lengths = node[1].Widen(x.rank() - 1 - x.Axis(node.Int("batch_axis", 1)));
  const Value time = node.Ramp(x.extent(axis)).Widen(x.rank() - 1 - axis);
  return Rearrange(x, axis, Where(time < lengths, lengths - 1 - time, time), x.shape());
}

Built OneHot(Node& node) {
  const Extent depth = node[1].Cast(kInt64).AsExtent();
  if (depth.most() < 0) return InputError("its depth must be one number from 0");
  const int64_t axis = node.Int("axis", -1);
  const Value index = node[0].Cast(kInt64).Unsqueeze(axis);
  const Value classes = node.Ramp(depth).Widen(index.rank() - 1 - index.Axis(axis));
  return Where(Equal(classes, Where(index < 0, index + depth, index)), node[2].At(0, 1),
               node[2].At(0, 0));
}

Built NonZero(Node& node) {
  const Value x = node[0].rank() == 0 ? node[0].Widen(1) : node[0];
  return Stack(Unravel(TruePositions(x.Cast(kBool)), x.shape()), 0);
}

Built Compress(Node& node) {
  const std::optional<int64_t> axis = node.Find<int64_t>("axis");
  return (axis ? node[0] : node[0].Reshape({node[0].count()}))
      .Apply("take", {TruePositions(node[1])}, {{"axis", axis.value_or(0)}});
}

}  // namespace

Converters IndexingConverters() {
  return {
      Indexing("Gather", "take"),
      Indexing("GatherElements", "gather"),
      {"GatherND", 2, 2, GatherNd},
      {"Scatter", 3, 3, ScatterElements},
      {"ScatterElements", 3, 3, ScatterElements},
      {"ScatterND", 3, 3, ScatterNd},
      {"TensorScatter", 2, 3, TensorScatter},
      {"ReverseSequence", 2, 2, ReverseSequence},
      {"OneHot", 3, 3, OneHot},
      {"NonZero", 1, 1, NonZero},
      {"Compress", 2, 2, Compress},
  };
}

}  // namespace tenon::onnx_import
