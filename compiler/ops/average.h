// The mean of some terms, for the operators that average.

#ifndef TENON_COMPILER_OPS_AVERAGE_H_
#define TENON_COMPILER_OPS_AVERAGE_H_

#include "absl/functional/function_ref.h"
#include "compiler/graph/op.h"

namespace tenon::ops {

// What is summed in place of an element, for this index of the result. It maps 0 to 0.
using Summand = absl::FunctionRef<te::Expr(const te::Expr& element, const te::Exprs& index)>;

// The result of `query`. `sum` reduces the operator's elements as a Summand maps them, and `count`
// gives their number. The mean of integers is exact, and rounds toward zero.
te::Tensor Average(const graph::ComputeQuery& query, absl::FunctionRef<te::Tensor(Summand)> sum,
                   absl::FunctionRef<te::Expr(const te::Exprs& index)> count);

}  // namespace tenon::ops

#endif  // TENON_COMPILER_OPS_AVERAGE_H_
