#include "compiler/onnx/algorithms.h"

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

Value TruePositions(const Value& mask) {
  const Extent count = mask.Cast(kInt64).Reduce("sum", AxesFrom(0, mask.rank())).AsExtent();
  return mask.Apply("true_positions", {mask.composer().Argument(count)});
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
