#include "compiler/ops/shapes.h"

#include <algorithm>
#include <numeric>

#include "base/status.h"

namespace tenon::ops {

absl::StatusOr<int64_t> NormalAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) return InputError("there is no axis ", axis, " at rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

absl::StatusOr<Ints> NormalAxes(const Ints& axes, int64_t rank) {
  Ints normal;
  for (const int64_t given : axes) {
    TENON_ASSIGN_OR_RETURN(const int64_t axis, NormalAxis(given, rank));
    if (std::ranges::count(normal, axis) > 0) return InputError("axis ", axis, " is named twice");
    normal.push_back(axis);
  }
  return normal;
}

Ints AllAxes(int64_t rank) {
  Ints axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

absl::StatusOr<Ints> ReducedAxes(const graph::Attributes& attributes, int64_t rank) {
  if (attributes.List("axis").empty()) return AllAxes(rank);
  TENON_ASSIGN_OR_RETURN(Ints axes, NormalAxes(attributes.List("axis"), rank));
  std::ranges::sort(axes);
  return axes;
}

absl::StatusOr<Ints> Permutation(const graph::Attributes& attributes, int64_t rank) {
  Ints axes = attributes.List("axes");
  if (axes.empty()) {
    axes = AllAxes(rank);
    std::ranges::reverse(axes);
  }
  if (std::ssize(axes) != rank) return InputError("its order must name all ", rank, " axes");
  return NormalAxes(axes, rank);
}

absl::StatusOr<Shape> BroadcastShapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& extent = result[result.size() - shorter.size() + i];
    if (extent == 1) extent = shorter[i];
    if (shorter[i] != 1 && shorter[i] != extent) {
      return InputError("the extents ", extent, " and ", shorter[i], " do not broadcast");
    }
  }
  return result;
}

te::Exprs BroadcastIndex(const te::Exprs& shape, const te::Exprs& index) {
  te::Exprs position(index.end() - std::ssize(shape), index.end());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (loop::AsInt(shape[axis]) == 1) position[axis] = 0;
  }
  return position;
}

absl::Status RequireOneDType(const std::vector<TensorType>& types) {
  for (const TensorType& type : types) {
    if (type.dtype != types[0].dtype) return InputError("its arguments must have one dtype");
  }
  return absl::OkStatus();
}

}  // namespace tenon::ops
