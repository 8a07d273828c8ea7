// ONNX's operators that sort and select.

#include <limits>

#include "base/status.h"
#include "compiler/onnx/algorithms.h"
#include "compiler/onnx/flow.h"
#include "compiler/onnx/node.h"

namespace tenon::onnx_import {
namespace {

// Slices are sorted by one column after another.
constexpr int64_t kMaxUniqueColumns = 256;

Built TopK(Node& node) {
  node.Ignore("sorted");  // It always is.
  const int64_t axis = node.Int("axis", -1);
  TENON_ASSIGN_OR_RETURN(const int64_t k, node.IntInput(1, node.Int("k", -1)));
  if (k < 0 || k > node[0].FixedExtent(axis))
    return InputError("its k must be from 0 to ", node[0].extent(axis));
  const Value indices = Argsort(node[0], axis, !node.Flag("largest", true)).Slice(axis, 0, k);
  return Outputs({node[0].Gather(axis, indices), indices});
}

Built Unique(Node& node) {
  const std::optional<int64_t> given_axis = node.Find<int64_t>("axis");
  const int64_t axis = given_axis.value_or(0);
  const Value x = given_axis ? node[0] : node[0].Reshape({node[0].count()});
  const int64_t count = x.FixedExtent(axis);
  const int64_t columns = count == 0 ? 0 : node.Fixed(x.count(), "its size") / count;
  if (columns > kMaxUniqueColumns)
    return Unsupported("its slices may have up to ", kMaxUniqueColumns, " elements");
  const Value rows = x.MoveAxis(axis, 0).Reshape({count, columns});
  const Value all = node.Ramp(count);
  Value order = all;
  for (int64_t column = columns - 1; column >= 0; --column)
    order = order.Take(0, Argsort(rows.At(1, column).Take(0, order), 0));

  // In sorted order: whether a row starts a run of equal ones, and the number of its run.
  const Value sorted = rows.Take(0, order);
  const Value starts = Equal(all, 0) | (~Equal(sorted, sorted.Take(0, all - 1))).Reduce("max", {1});
  const Value runs = Accumulate(starts.Cast(kInt64), "add", 0, 0) - 1;
  // For each row as it is given: its run, and where that starts and ends.
  const Value run = runs.Take(0, Argsort(order, 0));
  const Value start = CountUpTo(runs, run - 1);
  const Value first = order.Take(0, start);
  const Value is_first = Equal(first, all);

  const bool sorts = node.Flag("sorted", true);
  const Value indices = sorts ? order.Take(0, TruePositions(starts)) : TruePositions(is_first);
  const Value inverse =
      sorts ? run : Accumulate(is_first.Cast(kInt64), "add", 0, 0).Take(0, first) - 1;
  return Outputs(
      {x.Take(axis, indices), indices, inverse, (CountUpTo(runs, run) - start).Take(0, indices)});
}

// The intersection over the union, of each box and the chosen one. Corners are [batch, 1, box, 2].
Value Overlap(const Value& low, const Value& high, const Value& is_chosen) {
  const auto of_chosen = [&](const Value& corner) {
    return Where(is_chosen.Widen(1), corner, 0).Reduce("sum", {2}, /*keeps_axes=*/true);
  };
  const auto area = [](const Value& from, const Value& to) {
    return Max(to - from, 0).Reduce("prod", {3});
  };
  const Value own_low = of_chosen(low);
  const Value own_high = of_chosen(high);
  const Value common = area(Max(low, own_low), Min(high, own_high));
  return common / (area(low, high) + area(own_low, own_high) - common);
}

// Every batch and class takes its best box that is left, all at once, until none has any.
Built NonMaxSuppression(Node& node) {
  const Value scores = node[1];
  const int64_t count = scores.FixedExtent(2);
  if (scores.rank() != 3 || node[0].shape() != Extents{scores.extent(0), count, 4})
    return InputError("its boxes do not fit its scores");
  const Value a = node[0].Unsqueeze(1).Slice(3, 0, 2);
  const Value b = node[0].Unsqueeze(1).Slice(3, 2, 4);
  const bool is_centred = node.Flag("center_point_box");
  const Value low = is_centred ? a - b * 0.5 : Min(a, b);
  const Value high = is_centred ? a + b * 0.5 : Max(a, b);
  constexpr double kLowest = -std::numeric_limits<double>::infinity();
  const Value most = Min(node.InputOr(2, kInt64, 0).Reshape({}), Real(count));
  const Value threshold = node.InputOr(3, scores.dtype(), 0).Reshape({});
  const Value never = node.Scalar(kInt64, Real(count)).Broadcast(scores.shape());

  const Values first = {0 < most, most.Like(0),
                        node.InputOr(4, scores.dtype(), kLowest).Reshape({}) < scores, never};
  const Value turns = While(first, [&](const Values& now) -> Values {
    const Value& is_left = now[2];
    const Value is_chosen =
        is_left & Equal(node.Ramp(count), ArgExtreme(Where(is_left, scores, kLowest), "max", 2));
    const Value stays = is_left & ~is_chosen & ~(threshold < Overlap(low, high, is_chosen));
    return {stays.Reduce("max", {0, 1, 2}) & (now[1] + 1 < most), now[1] + 1, stays,
            Where(is_chosen, now[1], now[3])};
  })[3];

  const Value order = Argsort(turns, 2);
  const Value chosen = TruePositions((turns.Gather(2, order) < never).Reshape({scores.count()}));
  Values columns = Unravel(chosen, scores.shape());
  columns[2] = order.Reshape({scores.count()}).Take(0, chosen);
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
