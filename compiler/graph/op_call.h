// Calls of operators: how one is checked, typed and turned into a tensor expression.

#ifndef TENON_COMPILER_GRAPH_OP_CALL_H_
#define TENON_COMPILER_GRAPH_OP_CALL_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/expr.h"
#include "compiler/graph/op.h"

namespace tenon::graph {

// An untyped call as text and protobuf spell it, with its arity and attributes checked. A variadic
// operator may be given one tuple; if that is a Tuple node, its fields become the arguments.
absl::StatusOr<Expr> MakeUntypedOpCall(const Op& op, Exprs arguments, Attributes attributes,
                                       const Origin& origin);

// The type of `call` on arguments of these types. Errors start with the operator and those types.
// An extent is open unless the arguments' types decide it, and what they cannot tell is left for
// the kernel's shape rule to check.
absl::StatusOr<Type> ResultType(const OpCall& call, const std::vector<Type>& arguments);

// Both of those at once, on typed arguments. The call is on their device.
absl::StatusOr<Expr> MakeOpCall(const Op& op, Exprs arguments, Attributes attributes,
                                const Origin& origin);

// The arguments of a call, with the fields of a variadic operator's one tuple in the tuple's place.
Exprs ArgumentsOf(const Op& op, Exprs operands);

// Whether the call's result or any of its operands has an open extent.
bool TouchesOpenExtent(const Node& op_call);

// Whether the call's result or any of its data operands is known to have no elements.
bool TouchesEmptyTensor(const Node& op_call);

// The operands whose elements it may read: all but those that only give it extents.
std::span<const Expr> DataOperands(const Node& op_call);

// Whether an open extent of an operand may turn out to be 1, and be broadcast by the call.
bool MayStretch(const Node& call, const Node& operand);

// For a call whose operator has an `index_limit`: that extent. If it is open, 1.
int64_t IndexLimit(const Expr& op_call);

// The tensor expression of a core operator's call, over tensors that stand for its arguments. With
// `widens`, float32 stands for float16 and bfloat16, there and in the result.
te::Tensor ComputeOf(const Expr& op_call, te::Tensors arguments, te::Exprs shape, int64_t check,
                     bool widens = false);

}  // namespace tenon::graph

#endif  // TENON_COMPILER_GRAPH_OP_CALL_H_
