#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_MATRIX_VIEW_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_MATRIX_VIEW_H_

#include <cstdint>

#include "compiler/backends/contraction.h"
#include "compiler/backends/cpu/strategies/cuts.h"
#include "compiler/backends/epilogue.h"
#include "compiler/tensor/bounds.h"

namespace tenon::backends {

// A region of a contraction as batches of matrix products. The columns are the last axis alone,
// which is what a panel holds. Any other axis of the right operand counts batches.
class MatrixView {
 public:
  // What one term of a sum multiplies.
  struct Factors {
    loop::Expr left;    // A load.
    loop::Expr right;   // A load.
    loop::Expr weight;  // What `right` stands for, in the dtype of the sums.
  };

  MatrixView(const Contraction& contraction, const te::Tensor& output, const te::Region& region);

  const Contraction& contraction() const { return contraction_; }
  const Epilogue& epilogue() const { return epilogue_; }

  // The elements in one segment of the depth.
  const loop::Expr& run() const { return contraction_.depth.extents.back(); }

  // With its run counted in steps of `step_depth` elements.
  OpenProductShape shape(int64_t step_depth) const;

  // The index of one element of the result.
  loop::Exprs Index(const loop::Expr& batch, const loop::Expr& row, const loop::Expr& column) const;

  Factors FactorsAt(loop::Exprs index, const loop::Expr& segment, const loop::Expr& position) const;

  // False only if a segment of the left operand's row is all padding.
  loop::Expr IsInside(loop::Exprs index, const loop::Expr& segment) const;

  // Whether the epilogue has a function or a branch in it, and so needs registers of its own.
  bool HasHeavyEpilogue() const;

 private:
  AxisGroup OuterAxes(const te::Region& region, bool in_right) const;

  Contraction contraction_;
  loop::Exprs first_;
  AxisGroup batches_;
  AxisGroup rows_;
  Epilogue epilogue_;
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_MATRIX_VIEW_H_
