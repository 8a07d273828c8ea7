#include "compiler/ops/builder.h"

#include <algorithm>

#include "absl/log/check.h"
#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op_call.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/shapes.h"

namespace tenon::ops {

using graph::Expr;

Built Builder::operator()(std::string_view op, const std::vector<Built>& arguments,
                          graph::Attributes attributes) const {
  graph::Exprs operands;
  for (const Built& argument : arguments) {
    TENON_ASSIGN_OR_RETURN(operands.emplace_back(), argument);
  }
  const graph::Op* record = Find(op);
  CHECK(record != nullptr) << "there is no operator " << op;
  TENON_ASSIGN_OR_RETURN(const Expr call,
                         MakeOpCall(*record, std::move(operands), std::move(attributes), origin_));
  return graph::Fold(call);
}

Built Builder::Reshape(const Built& data, const Shape& shape) const {
  TENON_ASSIGN_OR_RETURN(Expr source, data);
  while (source->shape() != shape && source->Calls(graph::Role::kView))
    source = source->operands[0];
  if (source->shape() == shape) return source;
  return (*this)("reshape", {source},
                 {{"newshape", shape}, {"allowzero", std::ranges::count(shape, 0) > 0}});
}

Built Builder::Transpose(const Built& data, const Ints& axes) const {
  TENON_ASSIGN_OR_RETURN(Expr source, data);
  absl::StatusOr<Ints> order = Permutation({{"axes", axes}}, source->rank());
  // The type rule says what is wrong, and where.
  if (!order.ok()) return (*this)("transpose", {source}, {{"axes", axes}});
  for (; source->Calls(graph::Role::kPermute); source = source->operands[0]) {
    const Ints earlier = *Permutation(source->attributes(), source->rank());
    for (int64_t& axis : *order) axis = earlier[axis];
  }
  if (std::ranges::is_sorted(*order)) return source;

  // Axes of extent 1 can move without moving any element.
  Shape shape;
  Ints moved;
  for (const int64_t axis : *order) {
    shape.push_back(source->shape()[axis]);
    if (shape.back() != 1) moved.push_back(axis);
  }
  if (!std::ranges::is_sorted(moved)) return (*this)("transpose", {source}, {{"axes", *order}});
  return HasOpenExtent(source->type) ? WithUnitAxesOf(source, shape) : Reshape(source, shape);
}

Built Builder::WithUnitAxesOf(const Built& data, const Shape& shape) const {
  TENON_ASSIGN_OR_RETURN(Expr source, data);
  if (!HasOpenExtent(source->type)) return Reshape(source, shape);
  if (source->shape() == shape) return source;
  Ints units = AllAxes(source->rank());
  std::erase_if(units, [&](int64_t axis) { return source->shape()[axis] != 1; });
  Built result = units.empty() ? source : (*this)("squeeze", {source}, {{"axis", units}});
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) result = (*this)("expand_dims", {result}, {{"axis", axis}});
  }
  return result;
}

Built Builder::Cast(const Built& data, DType dtype) const {
  if (data.ok() && (*data)->dtype() == dtype) return data;
  return (*this)("cast", {data}, {{"dtype", dtype.name()}});
}

Expr Scalar(DType dtype, double value) {
  return graph::MakeLiteral(Tensor::FromDoubles({dtype, {}}, {value}));
}

Built DropIfSameType(const Expr& call) {
  return call->operands[0]->type == call->type ? call->operands[0] : call;
}

bool AreOneOperator(const graph::Node& a, const graph::Node& b) {
  const bool is_known = !a.origin.name.empty() || a.origin.position >= 0;
  return is_known && a.origin.name == b.origin.name && a.origin.position == b.origin.position;
}

}  // namespace tenon::ops
