// Rules about axes and broadcasting that several operators share.

#ifndef TENON_COMPILER_OPS_SHAPES_H_
#define TENON_COMPILER_OPS_SHAPES_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/op.h"

namespace tenon::ops {

using graph::Ints;

// An axis from -rank to rank - 1, counted from the front.
absl::StatusOr<int64_t> NormalAxis(int64_t axis, int64_t rank);
// The same for a list, in which none may repeat.
absl::StatusOr<Ints> NormalAxes(const Ints& axes, int64_t rank);

// 0, 1, ..., rank - 1.
Ints AllAxes(int64_t rank);

// The axes that a reduction's "axis" and "exclude" attributes mean, in order: all of them if the
// list is empty.
absl::StatusOr<Ints> ReducedAxes(const graph::Attributes& attributes, int64_t rank);

// The order that a transpose's "axes" attribute means: the reverse if it is empty.
absl::StatusOr<Ints> Permutation(const graph::Attributes& attributes, int64_t rank);

// Whether two extents are equal. It is true already if they are one expression.
te::Expr Same(const te::Expr& a, const te::Expr& b);

// The extent that two have in common, given that they must be equal: a constant, if either is.
te::Expr Common(const te::Expr& a, const te::Expr& b);

// NumPy's rule. An open extent may turn out to be 1.
absl::StatusOr<te::Exprs> BroadcastShapes(const graph::TypeQuery& query, const te::Exprs& a,
                                          const te::Exprs& b);
// Where an operand of this shape is read for `index` of the broadcast `result`.
te::Exprs BroadcastIndex(const te::Exprs& shape, const te::Exprs& result, const te::Exprs& index);

// The first argument, broadcast to the result's shape.
te::Tensor ComputeBroadcast(const graph::ComputeQuery& query);

// The `reorder` of an operator whose only setting that depends on the layout is its "axis".
graph::Attributes ReorderAxis(graph::Attributes attributes, const Ints& order);

absl::Status RequireOneDType(const std::vector<graph::SymbolicType>& types);

// Refuses an "out_dtype" attribute that asks for anything but `dtype`.
absl::Status CheckOutputDType(const graph::Attributes& attributes, DType dtype);

// Requires an attribute that restates an extent to be right. Its default, 0, states nothing.
absl::Status RequireStated(const graph::TypeQuery& query, std::string_view attribute,
                           const te::Expr& extent);

}  // namespace tenon::ops

#endif  // TENON_COMPILER_OPS_SHAPES_H_
