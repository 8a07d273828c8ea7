// The loop nest that computes a part of one formula's tensors.

#ifndef TENON_COMPILER_TENSOR_FORMULA_LOOPS_H_
#define TENON_COMPILER_TENSOR_FORMULA_LOOPS_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/tensor/bounds.h"
#include "compiler/tensor/stage.h"

namespace tenon::te {

// A buffer that holds the elements of a tensor from `start` on.
struct Target {
  loop::Buffer buffer;
  Exprs start;
};

// A loop that is bound to threadIdx or to a virtual thread.
struct ThreadLoop {
  Expr variable;
  Expr extent;
};

struct Realization {
  const Stage& stage;
  Formula formula;  // The stage's, with inlined tensors expanded.
  Region region;
  std::vector<Target> targets;  // One for each tensor.
  // Given the inside of one of the stage's loops, returns it with whatever is attached there.
  absl::FunctionRef<absl::StatusOr<loop::Stmt>(Axis axis, const loop::Stmt& inside)> attach;
  // How many more times a nest may fork, before it has to guard instead. See loop_nest.h.
  int& forks_left;
  // Those around the place that is being lowered, outermost first. The nest adds its own while it
  // is inside them.
  std::vector<ThreadLoop>& threads;
  // How many of the stage's loops have a "shared" stage within them. A block's threads must go
  // through those together, so there the nest never forks by the thread.
  size_t shared_depth;
};

absl::StatusOr<loop::Stmt> FormulaLoops(const Realization& part);

// A loop over one of a stage's axes, of the kind that the stage asks for.
absl::StatusOr<loop::Stmt> LoopOver(const Stage& stage, Axis axis, const Expr& variable,
                                    const Expr& extent, const loop::Stmt& body);

}  // namespace tenon::te

#endif  // TENON_COMPILER_TENSOR_FORMULA_LOOPS_H_
