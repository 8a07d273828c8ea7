#include "compiler/backends/cpu/strategies/matrix_view.h"

#include <algorithm>

#include "absl/log/check.h"
#include "compiler/loop/walk.h"

namespace tenon::backends {

using loop::Expr;
using loop::Exprs;

MatrixView::MatrixView(const Contraction& contraction, const te::Tensor& output,
                       const te::Region& region)
    : contraction_(contraction),
      first_(region.start),
      batches_(OuterAxes(region, /*in_right=*/true)),
      rows_(OuterAxes(region, /*in_right=*/false)),
      epilogue_(contraction.result, output) {
  CHECK_LE(contraction.depth.variables.size(), 2);
}

OpenProductShape MatrixView::shape(int64_t step_depth) const {
  const Exprs& depth = contraction_.depth.extents;
  return {.batches = batches_.count(),
          .rows = rows_.count(),
          .columns = contraction_.result->shape.back(),
          .segments = depth.size() == 2 ? loop::IntValue(depth[0]) : 1,
          .run = step_depth == 1 ? run() : CeilDiv(run(), step_depth)};
}

Exprs MatrixView::Index(const Expr& batch, const Expr& row, const Expr& column) const {
  Exprs index = contraction_.result.axes();
  for (Expr& axis : index) axis = rows_.At(batches_.At(axis, batch), row);
  index.back() = column;
  for (size_t i = 0; i < index.size(); ++i) index[i] = first_[i] + index[i];
  return index;
}

MatrixView::Factors MatrixView::FactorsAt(Exprs index, const Expr& segment,
                                          const Expr& position) const {
  const Exprs& depth = contraction_.depth.variables;
  Exprs variables = contraction_.result.axes();
  variables.insert(variables.end(), depth.begin(), depth.end());
  if (depth.size() == 2) index.push_back(segment);
  index.push_back(position);
  const Expr right = Substitute(contraction_.right.load, variables, index);
  const Expr& decoded = contraction_.right.decoded;
  return {Substitute(contraction_.left.load, variables, index), right,
          decoded ? Substitute(decoded, variables, index) : Cast(contraction_.types.sums, right)};
}

Expr MatrixView::IsInside(Exprs index, const Expr& segment) const {
  Exprs variables = contraction_.result.axes();
  variables.push_back(contraction_.depth.variables[0]);
  index.push_back(segment);
  return Substitute(contraction_.left.inside, variables, index);
}

bool MatrixView::HasHeavyEpilogue() const {
  return Any(epilogue_.value(),
             [](const Expr& expr) { return expr->kind == loop::ExprKind::kCall; });
}

AxisGroup MatrixView::OuterAxes(const te::Region& region, bool in_right) const {
  const Expr& columns = contraction_.axes.back().variable;
  return contraction_.Group(region.extents, [&](const Contraction::Axis& axis) {
    return !axis.variable.Is(columns) && axis.in_right == in_right;
  });
}

}  // namespace tenon::backends
