#include "compiler/onnx/algorithms.h"

#include <bit>

namespace tenon::onnx_import {

Value ArgExtreme(const Value& x, std::string_view extreme, int64_t axis, bool last) {
  axis = x.Axis(axis);
  Value is_extreme = Equal(x, x.Reduce(extreme, {axis}).Unsqueeze(axis));
  if (x.dtype().is_float()) is_extreme = is_extreme | x.Apply("isnan");
  const Value positions = x.composer().Ramp(x.extent(axis)).Widen(x.rank() - 1 - axis);
  return Where(is_extreme, positions, last ? Extent(0) : x.extent(axis) - 1)
      .Reduce(last ? "max" : "min", {axis})
      .Unsqueeze(axis);
}

Value Argsort(const Value& x, int64_t axis, bool ascends) {
  return x.Cast(x.dtype().is_bool() ? kUInt8 : x.dtype())
      .Apply("argsort", {}, {{"axis", axis}, {"is_ascend", ascends}, {"dtype", "int64"}});
}

// Each step doubles the run that an element covers.
Value Accumulate(Value x, std::string_view op, int64_t axis, double identity) {
  for (int64_t run = 1; run < x.FixedExtent(axis); run *= 2)
    x = Apply(op, x.Pad(axis, run, -run, identity), x);
  return x;
}

// A binary search. The step is a vector, and so is no part of the kernel.
Value CountUpTo(const Value& sorted, const Value& limits) {
  Value count = limits.Cast(kInt64) * 0;
  for (uint64_t step = std::bit_floor(static_cast<uint64_t>(sorted.FixedExtent(0))); step > 0;
       step /= 2) {
    const Value more = count + limits.composer().Table({1}, {static_cast<int64_t>(step)});
    count = Where((more <= sorted.extent(0)) & (sorted.Take(0, more - 1) <= limits), more, count);
  }
  return count;
}

// With the updates sorted by their rows, each row looks for the last of its own.
Value ScatterRows(const Value& data, const Value& rows, const Value& updates, std::string_view op) {
  if (updates.count() == 0) return data;
  Composer& composer = data.composer();
  const Value order = Argsort(rows, 0);
  const Value sorted = rows.Take(0, order);
  const Value own = composer.Ramp(data.extent(0));
  const Value last = CountUpTo(sorted, own) - 1;
  const Value is_updated = Equal(sorted.Take(0, last), own).Widen(data.rank() - 1);
  if (op.empty()) return Where(is_updated, updates.Take(0, order.Take(0, last)), data);

  Value totals = updates.Take(0, order);
  for (int64_t run = 1; run < rows.FixedExtent(0); run *= 2) {
    const Value shares_row = Equal(sorted.Pad(0, run, -run, -1), sorted).Widen(data.rank() - 1);
    totals = Where(shares_row, Apply(op, totals.Pad(0, run, -run), totals), totals);
  }
  return Where(is_updated, Apply(op, data, totals.Take(0, last)), data);
}

Value CheckedIndex(const Value& index, const Extent& extent) {
  return index.composer().Ramp(extent).Apply("take", {index}, {{"axis", 0}});
}

Value TruePositions(const Value& mask) {
  const Value ones = mask.Cast(kInt64);
  return CountUpTo(Accumulate(ones, "add", 0, 0),
                   mask.composer().Ramp(ones.Reduce("sum", {0}).AsExtent()));
}

Values Unravel(Value positions, const Extents& shape) {
  Values coordinates(shape.size(), positions);
  for (size_t axis = shape.size(); axis-- > 0;) {
    coordinates[axis] = positions % shape[axis];
    positions = positions / shape[axis];
  }
  return coordinates;
}

}  // namespace tenon::onnx_import
