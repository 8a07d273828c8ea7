// The passes that take a function from what a schedule gives to what a code generator takes.

#ifndef TENON_COMPILER_LOOP_PASSES_H_
#define TENON_COMPILER_LOOP_PASSES_H_

#include "absl/status/statusor.h"
#include "compiler/loop/stmt.h"

namespace tenon::loop {

// Gives every load, store and prefetch a single, row-major index.
Stmt FlattenAccesses(const Stmt& body);

// Replaces each vectorized loop with explicit vectors. A loop whose lanes would have to branch
// apart becomes serial. Accesses must be flat.
Stmt Vectorize(const Stmt& body);

// An error that names the first variable or buffer that is used where it is not defined.
absl::Status Verify(const Function& function);

// All the passes in order, with the function verified after each.
absl::StatusOr<Function> Optimize(Function function);

}  // namespace tenon::loop

#endif  // TENON_COMPILER_LOOP_PASSES_H_
