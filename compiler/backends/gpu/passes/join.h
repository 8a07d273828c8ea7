// Makes one kernel of two, after passes::Fuse.

#ifndef TENON_COMPILER_BACKENDS_GPU_PASSES_JOIN_H_
#define TENON_COMPILER_BACKENDS_GPU_PASSES_JOIN_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/backends/backend.h"
#include "compiler/graph/op.h"

namespace tenon::backends {

// Whether `node` calls a kernel, which has an operator that `is_sought`.
bool HasOperator(const graph::Expr& node, absl::FunctionRef<bool(const graph::Op&)> is_sought);

// The nodes that these get are calls of kernels, but for the users.
struct JoinRule {
  absl::FunctionRef<bool(const graph::Expr& call)> is_consumer;
  // `users` are all who read the producer's result, directly or through views.
  absl::FunctionRef<bool(const graph::Expr& producer, const graph::Exprs& users)> is_producer;
  absl::FunctionRef<bool(const graph::Primitive& joined)> accepts;
};

// Has each consumer compute the arguments that producers give it. A producer with several users is
// repeated in each. One that is constant, checks indices or has loops of its own stays apart.
absl::StatusOr<graph::Expr> JoinKernels(const graph::Expr& function, OwnsDevice owns,
                                        const JoinRule& rule);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_GPU_PASSES_JOIN_H_
