// The processor's own passes over the graph, from Backend::Legalize to Backend::Chain.

#ifndef TENON_COMPILER_BACKENDS_CPU_PASSES_PASSES_H_
#define TENON_COMPILER_BACKENDS_CPU_PASSES_PASSES_H_

#include "absl/status/statusor.h"
#include "compiler/backends/backend.h"
#include "compiler/backends/cpu/model.h"
#include "compiler/graph/expr.h"

namespace tenon::backends {

// Computes contractions of float16 and bfloat16 in float32, and gives the bytes that pass between
// quantised layers the sign that the micro-kernel takes.
absl::StatusOr<graph::Expr> LegalizeDTypes(const graph::Expr& function, const CpuModel& cpu,
                                           OwnsDevice owns);

// Multiplies in bytes where the model allows it (see ops/coarse.h), the weights are constant codes,
// and the processor has an instruction for them.
absl::StatusOr<graph::Expr> PackCoarseProducts(const graph::Expr& function, const CpuModel& cpu,
                                               OwnsDevice owns);

// Makes one product of those that share their left operand and have constant weights, where each
// result is split into heads, as attention's queries, keys and values are.
absl::StatusOr<graph::Expr> MergeProjections(const graph::Expr& function, OwnsDevice owns);

using KnobsOfLayer = absl::FunctionRef<Knobs&(const graph::Expr& call)>;

// Gives each contraction that has a micro-kernel its right operand in panels, and a convolution
// Winograd's method where that pays. Work on weights ends up in `prepare`.
absl::StatusOr<graph::Expr> PackContractions(const graph::Expr& function, const CpuModel& cpu,
                                             OwnsDevice owns, KnobsOfLayer knobs);

// Where a view parts a product or a window from the element-wise calls after it, moves those before
// the view, so that they can share its kernel.
absl::StatusOr<graph::Expr> LiftEpilogues(const graph::Expr& function, OwnsDevice owns);

// Joins kernels into chains (see ops/chain.h), where that keeps a large tensor between them in the
// cache.
absl::StatusOr<graph::Expr> ChainKernels(const graph::Expr& function, const CpuModel& cpu,
                                         OwnsDevice owns);

// Joins a concatenation, or a pad with a constant, with the kernels that only compute its
// arguments. Those then write to their places in its result: see strategies/parts.h.
absl::StatusOr<graph::Expr> WriteInPlace(const graph::Expr& function, OwnsDevice owns);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_PASSES_PASSES_H_
