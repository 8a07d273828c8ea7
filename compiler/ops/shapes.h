// Rules about axes and broadcasting that several operators share.

#ifndef TENON_COMPILER_OPS_SHAPES_H_
#define TENON_COMPILER_OPS_SHAPES_H_

#include <cstdint>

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

// The axes that a reduction's "axis" attribute means: all of them if it is empty.
absl::StatusOr<Ints> ReducedAxes(const graph::Attributes& attributes, int64_t rank);

// The order that a transpose's "axes" attribute means: the reverse if it is empty.
absl::StatusOr<Ints> Permutation(const graph::Attributes& attributes, int64_t rank);

// NumPy's rule.
absl::StatusOr<Shape> BroadcastShapes(const Shape& a, const Shape& b);

// Where an operand of this shape is read for `index` of the broadcast result.
te::Exprs BroadcastIndex(const te::Exprs& shape, const te::Exprs& index);

absl::Status RequireOneDType(const std::vector<TensorType>& types);

}  // namespace tenon::ops

#endif  // TENON_COMPILER_OPS_SHAPES_H_
