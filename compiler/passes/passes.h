// The passes over a function of the graph IR. compiler/compile.cc gives their order.

#ifndef TENON_COMPILER_PASSES_PASSES_H_
#define TENON_COMPILER_PASSES_PASSES_H_

#include "absl/status/statusor.h"
#include "compiler/graph/expr.h"
#include "compiler/target/cpu_model.h"

namespace tenon::passes {

// Folds calls on literals, and applies local rewrites: it merges reshapes and
// transposes, squares by multiplying, and moves a softmax to the last axis.
absl::StatusOr<graph::Function> Simplify(const graph::Function& function);

// Turns a concatenation of very many tensors into a tree of them, since the time to compile a
// kernel grows faster than the number of its arguments.
absl::StatusOr<graph::Function> SplitConcatenations(const graph::Function& function);

// Moves a constant factor for each channel, such as a batch norm's, from a convolution's result
// into its weights, and merges the constant offsets around it.
absl::StatusOr<graph::Function> FoldScales(const graph::Function& function);

// Puts images in channels-last order from the first window operator to the last that can take them
// so, and gives matrix products and convolutions packed weights.
absl::StatusOr<graph::Function> ChooseLayouts(const graph::Function& function, const CpuModel& cpu);

// Groups operators into primitive functions, one for each kernel. Only reshapes stay outside, since
// they need no kernel.
absl::StatusOr<graph::Function> Fuse(const graph::Function& function);

// Like Fuse, but every operator is alone in its function.
absl::StatusOr<graph::Function> Isolate(const graph::Function& function);

// Computes every floating-point value in float64. Parameters keep their types, and a cast still
// rounds to the type that it names.
absl::StatusOr<graph::Function> Widen(const graph::Function& function);

}  // namespace tenon::passes

#endif  // TENON_COMPILER_PASSES_PASSES_H_
