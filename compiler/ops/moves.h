// Calls that only move or pick the elements of their first operand, and so work in any dtype.

#ifndef TENON_COMPILER_OPS_MOVES_H_
#define TENON_COMPILER_OPS_MOVES_H_

#include <ranges>
#include <utility>

#include "absl/functional/function_ref.h"
#include "base/status.h"
#include "compiler/graph/op.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"

namespace tenon::ops {

inline bool IsViewOrTranspose(const graph::Expr& call) {
  return call->Calls(graph::Role::kView) || call->Calls(graph::Role::kPermute);
}

// The run of such calls that ends in a tensor.
struct Moves {
  explicit Moves(graph::Expr tensor,
                 absl::FunctionRef<bool(const graph::Expr&)> is_move = IsViewOrTranspose)
      : source(std::move(tensor)) {
    while (is_move(source)) source = calls.emplace_back(source)->operands[0];
  }

  // The same calls on a tensor of the source's shape.
  Built On(graph::Expr tensor) const {
    for (const graph::Expr& call : std::views::reverse(calls)) {
      graph::Exprs operands = call->operands;
      operands[0] = tensor;
      TENON_ASSIGN_OR_RETURN(tensor, WithOperands(call, std::move(operands)));
    }
    return tensor;
  }

  graph::Expr source;
  graph::Exprs calls;  // The last first.
};

}  // namespace tenon::ops

#endif  // TENON_COMPILER_OPS_MOVES_H_
