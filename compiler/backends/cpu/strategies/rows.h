// Loops for a kernel that works through its output row by row.

#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_ROWS_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_ROWS_H_

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "compiler/backends/tensor_facts.h"
#include "compiler/loop/fold.h"
#include "compiler/loop/simplify.h"
#include "compiler/loop/walk.h"
#include "compiler/tensor/read_graph.h"

namespace tenon::backends {

inline bool HasReduction(const te::Tensor& output) {
  return std::ranges::any_of(te::PostOrder({output}),
                             [](const te::Tensor& tensor) { return !!tensor.reduction(); });
}

// A simplifier that knows the range of each of a tensor's axes.
inline loop::Simplifier RangesOfAxes(const te::Tensor& tensor) {
  loop::Simplifier ranges;
  for (int64_t axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t extent = loop::AsInt(tensor->shape[axis]).value_or(loop::kMaxExtent);
    ranges.Assume(tensor.axes()[axis], loop::Interval{0, extent - 1});
  }
  return ranges;
}

// Whether a load moves on by one element with each step along an axis.
inline bool IsDense(const loop::Expr& load, const loop::Expr& axis,
                    const loop::Simplifier& ranges) {
  const loop::Expr flat = ranges.Simplify(FlatIndex(load->operands, load->buffer->shape));
  return !Loads(flat) && Difference(Substitute(flat, {axis}, {axis + 1}), flat) == 1;
}

// Shares the rows among tasks. A row is the last `axes` of `shape`, and `body` gets its place along
// the others.
inline loop::Stmt ForEachRow(const loop::Exprs& shape, int64_t axes,
                             absl::FunctionRef<loop::Stmt(const loop::Exprs& row)> body) {
  constexpr int64_t kTaskElements = 8192;
  const loop::Exprs grid(shape.begin(), shape.end() - axes);
  const loop::Expr rows = Product(grid);
  const int64_t per_task =
      loop::CeilDivide(kTaskElements, Estimate(loop::Product({shape.end() - axes, shape.end()})));
  return loop::For(
      "task", CeilDiv(rows, per_task), loop::LoopKind::kParallel, [&](const loop::Expr& task) {
        const loop::Expr first = task * per_task;
        return loop::For("row", Min(rows - first, per_task), loop::LoopKind::kSerial,
                         [&](const loop::Expr& row) { return body(Unflatten(first + row, grid)); });
      });
}

// `body` for the start of each vector from `begin` to `end`, which are at least one vector apart.
// The last goes back over a few elements, so that all have one shape.
inline loop::Stmt ForEachWholeVector(const loop::Expr& begin, const loop::Expr& end, int64_t lanes,
                                     absl::FunctionRef<loop::Stmt(const loop::Expr& start)> body) {
  return loop::For("vector", CeilDiv(end - begin, lanes), loop::LoopKind::kSerial,
                   [&](const loop::Expr& v) {
                     return loop::Let("x", Min(begin + v * lanes, end - lanes), body);
                   });
}

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_ROWS_H_
