// ONNX's operators that sort and select.

#include <optional>

#include "base/status.h"
#include "compiler/onnx/algorithms.h"
#include "compiler/onnx/node.h"

namespace tenon::onnx_import {
namespace {

// With room for more boxes than this in each class, it pays to count the
// candidates first.
constexpr int64_t kFewBoxes = 1024;

Value AsNumbers(const Value& x) { return x.Cast(x.dtype().is_bool() ? kUInt8 : x.dtype()); }

Value Argsort(const Value& vector) {
  return AsNumbers(vector).Apply("argsort", {}, {{"dtype", "int64"}});
}

Built TopK(Node& node) {
  node.Ignore("sorted");  // It always is.
  const Value x = node[0];
  const int64_t axis = x.Axis(node.Int("axis", -1));
  const Extent k = node.HasInput(1) ? node[1].AsExtent() : node.Int("k", -1);
  if (k.most() < 0 || (x.extent(axis) - k).most() < 0)
    return InputError("its k must be from 0 to ", x.extent(axis));
  const Value indices = AsNumbers(x).Apply(
      "argtopk", {node.Argument(k)},
      {{"axis", axis}, {"is_ascend", !node.Flag("largest", true)}, {"dtype", "int64"}});
  return Outputs({x.Gather(axis, indices), indices});
}

// The vector that has values[i] at places[i], where the places are a
// permutation.
Value Permuted(const Value& values, const Value& places) {
  return values.Like(0).Broadcast(values.shape()).Apply("scatter_elements", {places, values});
}

Built Unique(Node& node) {
  const std::optional<int64_t> given_axis = node.Find<int64_t>("axis");
  const Value x = given_axis ? node[0] : node[0].Reshape({node[0].count()});
  const int64_t axis = x.Axis(given_axis.value_or(0));
  const Extent count = x.extent(axis);
  const Value rows = AsMatrix(x.MoveAxis(axis, 0), 1);
  const Value order =
      rows.extent(1) == 1 ? Argsort(rows.Squeeze(1)) : AsNumbers(rows).Apply("argsort_rows");

  // Once they are sorted, equal rows are a run, and its first row is their
  // first in the input.
  const Value all = node.Ramp(count);
  const Value sorted = rows.Take(0, order);
  const Value is_start =
      Equal(all, 0) | (~Equal(sorted, sorted.Take(0, all - 1))).Reduce("max", {1});
  const Value starts = TruePositions(is_start);
  const Extent runs = starts.extent(0);
  Value indices = order.Take(0, starts);
  Value inverse = Permuted(is_start.Cast(kInt64).Apply("cumsum", {}, {{"axis", 0}}) - 1, order);
  Value counts = Concatenate({starts, node.Vector({count})}, 0).Part(0, 1, runs) - starts;
  if (!node.Flag("sorted", true)) {
    const Value by_appearance = Argsort(indices);
    indices = indices.Take(0, by_appearance);
    inverse = Permuted(node.Ramp(runs), by_appearance).Take(0, inverse);
    counts = counts.Take(0, by_appearance);
  }
  return Outputs({x.Take(axis, indices), indices, inverse, counts});
}

Built NonMaxSuppression(Node& node) {
  const Value scores = node[1];
  if (scores.rank() != 3 || node[0].rank() != 3)
    return InputError("its boxes do not fit its scores");
  const auto scalar = [&](size_t input, DType dtype) {
    return node.InputOr(input, dtype, 0).Reshape({}).Cast(dtype);
  };
  const bool filters = node.HasInput(4);
  const Value least_score = scalar(4, scores.dtype());
  Value most = Min(scalar(2, kInt64), scores.extent(2));
  const std::optional<Tensor> stated = node.extents().ConstantOf(scalar(2, kInt64).expr());
  if (filters && scores.extent(1) != 1 && (!stated || stated->GetInt(0) > kFewBoxes))
    most = Min(
        most,
        (least_score < scores).Cast(kInt32).Reduce("sum", {2}).Reduce("max", {0, 1}).Cast(kInt64));

  const Value chosen = node[0].Apply(
      "nms",
      {scores, scalar(3, scores.dtype()), least_score, node.Argument(Max(most, 0).AsExtent())},
      {{"center_point_box", node.Flag("center_point_box")}, {"filters", filters}});
  const Value places = TruePositions(0 <= chosen);
  Values columns = Unravel(places, chosen.shape());
  columns[2] = chosen.Apply("take", {places}, {{"mode", "clip"}});
  return Stack(columns, 1);
}

}  // namespace

Converters OrderConverters() {
  return {
      {"TopK", 1, 2, TopK},
      {"Unique", 1, 1, Unique},
      {"NonMaxSuppression", 2, 5, NonMaxSuppression},
  };
}

}  // namespace tenon::onnx_import
