#ifndef TENON_COMPILER_BACKENDS_GPU_STRATEGIES_THREADS_H_
#define TENON_COMPILER_BACKENDS_GPU_STRATEGIES_THREADS_H_

#include "compiler/loop/stmt.h"

namespace tenon::backends {

// An operator's own loops, with the parallel ones bound to a GPU's axes:
//
//   one with no other inside it      a thread for each iteration, in as many blocks as it takes
//   one with others inside it        a block for each iteration, whose threads take the innermost
//   one inside a serial loop         the threads of one block, which can wait for each other
loop::Stmt BindToThreads(const loop::Stmt& loops);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_GPU_STRATEGIES_THREADS_H_
