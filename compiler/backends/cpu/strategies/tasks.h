#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_TASKS_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_TASKS_H_

#include "compiler/loop/stmt.h"

namespace tenon::backends {

// An operator's own loops, with the iterations of each outermost parallel loop grouped so that a
// task is worth handing to a thread.
loop::Stmt GroupIntoTasks(const loop::Stmt& loops);

// Each outermost parallel loop is one task if the condition holds, as the kernel runs.
loop::Stmt InOneTaskIf(const loop::Expr& condition, const loop::Stmt& loops);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_TASKS_H_
