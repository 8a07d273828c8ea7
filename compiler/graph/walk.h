// Traversals of the graph IR. They take linear time and constant stack.

#ifndef TENON_COMPILER_GRAPH_WALK_H_
#define TENON_COMPILER_GRAPH_WALK_H_

#include <unordered_map>

#include "absl/functional/function_ref.h"
#include "compiler/graph/expr.h"

namespace tenon::graph {

// Every node that `root` depends on, once, after its operands; `root` is last.
Exprs PostOrder(const Expr& root);

// For each node that one of `order` has as an operand: those, once for each use, in that order.
using Users = std::unordered_map<Expr, Exprs>;
Users UsersOf(const Exprs& order);

// The operator calls of a kernel. A call reports a bad index under its position here.
Exprs CallsOf(const Primitive& primitive);

// Gets a node and what its operands became, and returns what the node becomes.
using Rewriter = absl::FunctionRef<absl::StatusOr<Expr>(const Expr& original, Exprs operands)>;

// A variable is rewritten once, for its binder and its uses alike, so it must stay a variable.
absl::StatusOr<Expr> Rewrite(const Expr& root, Rewriter rewrite);

}  // namespace tenon::graph

#endif  // TENON_COMPILER_GRAPH_WALK_H_
