#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_TASKS_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_TASKS_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/loop/stmt.h"

namespace tenon::backends {

// `body`, given how many threads a parallel loop in it has as the kernel runs.
loop::Stmt WithThreads(absl::FunctionRef<loop::Stmt(const loop::Expr& threads)> body);

// `value`, which is from 0 to `most`, spelled so that the simplifier knows that. It cannot follow a
// division by the number of threads.
inline loop::Expr UpTo(const loop::Expr& most, const loop::Expr& value) {
  return loop::AsInt(most) == 0 ? 0 : Max(Min(value, most), 0);
}

// The same under a name, which it adds to `names`.
loop::Expr NameUpTo(const loop::Expr& most, const loop::Expr& value,
                    std::vector<loop::Definition>& names);

// Into how many pieces, up to `most`, to cut each of so many tasks, so that the threads balance.
loop::Expr PiecesOfTask(const loop::Expr& tasks, const loop::Expr& threads, const loop::Expr& most);

// An operator's own loops, with the iterations of each outermost parallel loop grouped so that a
// task is worth handing to a thread.
loop::Stmt GroupIntoTasks(const loop::Stmt& loops);

// Each outermost parallel loop is one task if the condition holds, as the kernel runs.
loop::Stmt InOneTaskIf(const loop::Expr& condition, const loop::Stmt& loops);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_TASKS_H_
