#include "compiler/ops/shapes.h"

#include <algorithm>
#include <numeric>
#include <utility>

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
  TENON_ASSIGN_OR_RETURN(const Ints axes, NormalAxes(attributes.List("axis"), rank));
  Ints reduced = AllAxes(rank);
  std::erase_if(reduced, [&](int64_t axis) {
    return (std::ranges::count(axes, axis) > 0) == attributes.Flag("exclude");
  });
  return reduced;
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

te::Expr Same(const te::Expr& a, const te::Expr& b) {
  return loop::Equal(a, b) ? loop::Bool(true) : Eq(a, b);
}

te::Expr Common(const te::Expr& a, const te::Expr& b) { return loop::AsInt(b) ? b : a; }

absl::StatusOr<te::Exprs> BroadcastShapes(const graph::TypeQuery& query, const te::Exprs& a,
                                          const te::Exprs& b) {
  te::Exprs result = a.size() >= b.size() ? a : b;
  const te::Exprs& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    te::Expr& extent = result[result.size() - shorter.size() + i];
    const te::Expr& other = shorter[i];
    if (loop::AsInt(extent) == 1) extent = other;
    if (loop::AsInt(other) == 1 || loop::Equal(extent, other)) continue;
    TENON_RETURN_IF_ERROR(query.Require(Or(Eq(extent, other), Or(Eq(extent, 1), Eq(other, 1))),
                                        "the extents ", extent, " and ", other,
                                        " do not broadcast"));
    extent = BroadcastExtents(extent, other);
  }
  return result;
}

te::Exprs BroadcastIndex(const te::Exprs& shape, const te::Exprs& result, const te::Exprs& index) {
  te::Exprs position(index.end() - std::ssize(shape), index.end());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const te::Expr& extent = shape[axis];
    if (loop::AsInt(extent) == 1) position[axis] = 0;
    if (loop::AsInt(extent)) continue;
    const te::Expr is_whole = Same(extent, result[result.size() - shape.size() + axis]);
    position[axis] = position[axis] * Cast(loop::kIndex, is_whole);
  }
  return position;
}

te::Tensor ComputeBroadcast(const graph::ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  return te::Compute(query.name, query.shape, [&](const te::Exprs& index) {
    return data(BroadcastIndex(data->shape, query.shape, index));
  });
}

graph::Attributes ReorderAxis(graph::Attributes attributes, const Ints& order) {
  const int64_t axis = *NormalAxis(attributes.Int("axis"), std::ssize(order));
  attributes["axis"] = int64_t{std::ranges::find(order, axis) - order.begin()};
  return attributes;
}

absl::Status RequireOneDType(const std::vector<graph::SymbolicType>& types) {
  for (const graph::SymbolicType& type : types) {
    if (type.dtype != types[0].dtype) return InputError("its arguments must have one dtype");
  }
  return absl::OkStatus();
}

absl::Status CheckOutputDType(const graph::Attributes& attributes, DType dtype) {
  const std::string& wanted = attributes.Text("out_dtype");
  if (wanted.empty() || wanted == "void" || wanted == dtype.name()) return absl::OkStatus();
  return Unsupported("out_dtype=\"", wanted, "\" is not supported; cast its arguments instead");
}

absl::Status RequireStated(const graph::TypeQuery& query, std::string_view attribute,
                           const te::Expr& extent) {
  const int64_t stated = query.attributes.Int(attribute);
  if (stated == 0) return absl::OkStatus();
  return query.Require(Eq(extent, stated), attribute, " is ", stated, ", and its weight has ",
                       extent);
}

}  // namespace tenon::ops
