#ifndef TENON_COMPILER_GRAPH_OWN_LOOPS_H_
#define TENON_COMPILER_GRAPH_OWN_LOOPS_H_

// Calls of the operators that have loops of their own, in place of a formula.

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/expr.h"
#include "compiler/loop/stmt.h"
#include "compiler/tensor/tensor.h"

namespace tenon::graph {

// The loops of such a call, over placeholders that stand for its arguments and its result.
loop::Stmt LoopsOf(const Expr& op_call, const te::Tensors& arguments, const te::Tensor& result);

// Runs them at compile time, on small tensors of constant shape whose elements may be expressions.
// An index that fails its check is kOutOfRange. It is kUnimplemented if the loops are long, or if
// an element that is not a constant decides what they do.
absl::StatusOr<te::Exprs> RunLoops(const Expr& op_call, const std::vector<te::Exprs>& elements);

}  // namespace tenon::graph

#endif  // TENON_COMPILER_GRAPH_OWN_LOOPS_H_
