// What the schedules of every kind of device ask of a tensor expression.

#ifndef TENON_COMPILER_BACKENDS_TENSOR_FACTS_H_
#define TENON_COMPILER_BACKENDS_TENSOR_FACTS_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "compiler/loop/work.h"
#include "compiler/tensor/stage.h"

namespace tenon::backends {

// The axes in [first, last).
inline std::vector<te::Axis> AxisRange(int64_t first, int64_t last) {
  std::vector<te::Axis> axes;
  for (int64_t i = first; i < last; ++i) axes.push_back(te::Stage::axis(i));
  return axes;
}

// The value of `count`, or a typical one if it is open.
inline int64_t Estimate(const loop::Expr& count) {
  return loop::AsInt(count).value_or(std::clamp<int64_t>(TypicalValue(count), 1, loop::kMaxExtent));
}

// The number of elements of a shape, as loop::Work counts them.
inline double CountForWork(const loop::Exprs& shape) {
  return loop::WorkCounter::Count(Product(shape));
}

// A tensor's formula, in terms of the kernel's parameters alone.
inline loop::Expr OverPlaceholders(const te::Tensor& tensor) {
  return te::InlineIf(tensor.body(), [](const te::Tensor& read) { return !read.is_placeholder(); });
}

inline loop::Exprs ReducedExtents(const te::Tensor& tensor) {
  const auto& reduction = tensor.reduction();
  return reduction ? reduction->extents : loop::Exprs();
}

inline int64_t TermCount(const te::Tensor& tensor) {
  return std::max<int64_t>(Estimate(Product(ReducedExtents(tensor))), 1);
}

// Whether a tensor reduces another along that one's last axis.
inline bool ReducesAlongRows(const te::Tensor& tensor) {
  const auto& reduction = tensor.reduction();
  return reduction && tensor.body()->kind == loop::ExprKind::kLoad &&
         tensor.body()->operands.back().Is(reduction->axes.back());
}

// How many of the output's axes index its row reductions: all of them or, if each reduction is
// broadcast along the last axis, all but that one.
inline int64_t RowRank(const te::Tensor& output, const te::Tensors& reductions) {
  const bool has_columns =
      output.rank() > 0 && !output.reduction() &&
      std::ranges::all_of(reductions, [&](const te::Tensor& reduction) {
        return reduction.rank() == output.rank() && loop::AsInt(reduction->shape.back()) == 1;
      });
  return has_columns ? output.rank() - 1 : output.rank();
}

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_TENSOR_FACTS_H_
