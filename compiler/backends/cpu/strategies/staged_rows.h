#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_STAGED_ROWS_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_STAGED_ROWS_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "compiler/backends/micro_kernel.h"
#include "compiler/loop/stmt.h"

namespace tenon::backends {

// A copy of a row tile's left operand for some steps of the depth, as a dot product wants it: in
// its type, and in whole groups of 32 bits, one for each step. A copy of one step is only
// registers.
class StagedRows {
 public:
  using Element = absl::FunctionRef<loop::Expr(const loop::Expr& position)>;

  static DType DTypeFor(const MicroKernel& kernel);

  // With room for so many rows, segments and steps. A vector has `lanes` sums.
  StagedRows(const MicroKernel& kernel, const loop::Exprs& shape, int64_t lanes);

  loop::Stmt Around(const loop::Stmt& body) const { return Allocate(copy_, body); }

  // Copies `count` elements of one segment of a row, and fills their last group with zeros.
  loop::Stmt Fill(const loop::Expr& row, const loop::Expr& segment, int64_t count,
                  Element element) const;

  // Adds one step's products to the vector of `sums` at [row, column]. `right` is the load of that
  // column's first element in the step.
  loop::Stmt Step(const loop::Buffer& sums, const loop::Expr& row, const loop::Expr& column,
                  const loop::Expr& segment, const loop::Expr& step, const loop::Expr& right) const;

 private:
  MicroKernel kernel_;
  int64_t lanes_;  // Of sums.
  loop::Buffer copy_;
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_STAGED_ROWS_H_
