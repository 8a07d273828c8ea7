// The passes over a typed function of the graph IR. They rewrite its operator calls, and keep the
// rest. compiler/driver/optimize.cc gives their order.

#ifndef TENON_COMPILER_PASSES_PASSES_H_
#define TENON_COMPILER_PASSES_PASSES_H_

#include <set>

#include "absl/status/statusor.h"
#include "compiler/graph/expr.h"
#include "compiler/backends/cpu/model.h"

namespace tenon::passes {

// Replaces each composite operator with the core operators that it stands for, and gives variadic
// operators their arguments one by one. The passes below know nothing else.
absl::StatusOr<graph::Expr> ExpandComposites(const graph::Expr& function);

// Substitutes each let whose value is nothing but operator calls, tuples and projections, so that
// they fuse with their users. One stays if a function within it uses its variable.
absl::StatusOr<graph::Expr> InlineLets(const graph::Expr& function);

// Replaces a projection of a tuple that is written out with the field itself, unless that would
// lose a side effect of another field.
absl::StatusOr<graph::Expr> ResolveFields(const graph::Expr& function);

// Folds calls on literals, and applies local rewrites: it merges reshapes and
// transposes, squares by multiplying, and moves a softmax to the last axis.
absl::StatusOr<graph::Expr> Simplify(const graph::Expr& function);

// Turns a concatenation of very many tensors into a tree of them, since the time to compile a
// kernel grows faster than the number of its arguments.
absl::StatusOr<graph::Expr> SplitConcatenations(const graph::Expr& function);

// Moves a constant factor for each channel, such as a batch norm's, from a convolution's result
// into its weights, and merges the constant offsets around it.
absl::StatusOr<graph::Expr> FoldScales(const graph::Expr& function);

// Has the operators on float32 tensors work in `dtype` instead. Whatever else passes a tensor on,
// such as a call or a result, still does so in float32. Work on constants alone stays in float32,
// and its finite results saturate.
absl::StatusOr<graph::Expr> Narrow(const graph::Expr& function, DType dtype);

// Puts images in channels-last order from the first window operator to the last that can take them
// so, and gives matrix products and convolutions packed weights unless they run on `gpus`.
absl::StatusOr<graph::Expr> ChooseLayouts(const graph::Expr& function, const CpuModel& cpu,
                                          const std::set<graph::DeviceIndex>& gpus = {});

// Whether that pass leaves the result of an operator call in channels-last order, given whether it
// leaves an operand so.
bool BecomesChannelsLast(const graph::Node& call, bool has_such_operand);

// Groups operators into primitive functions, one for each kernel. Only reshapes from one static
// shape to another stay outside, since they need no kernel.
absl::StatusOr<graph::Expr> Fuse(const graph::Expr& function);

// Joins kernels of the CPU into chains (see ops/chain.h), where that keeps a large tensor between
// them in the cache.
absl::StatusOr<graph::Expr> Chain(const graph::Expr& function, const CpuModel& cpu,
                                  const std::set<graph::DeviceIndex>& gpus = {});

// Like Fuse, but every operator is alone in its function.
absl::StatusOr<graph::Expr> Isolate(const graph::Expr& function);

// Computes every floating-point value in float64, and gives every type within the function that
// dtype. A cast still rounds to the type that it names. With
// `keep_parameters`, for an entry point, the function's own parameters do not change.
absl::StatusOr<graph::Expr> Widen(const graph::Expr& function, bool keep_parameters);

}  // namespace tenon::passes

#endif  // TENON_COMPILER_PASSES_PASSES_H_
