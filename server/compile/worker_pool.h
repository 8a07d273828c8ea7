#ifndef TENON_SERVER_COMPILE_WORKER_POOL_H_
#define TENON_SERVER_COMPILE_WORKER_POOL_H_

#include <memory>

#include "base/home/data_folder.h"
#include "server/compile/compile_queue.h"
#include "server/compile/worker_process.h"

namespace tenon {

// A queue that compiles in up to `workers` child processes. They start when first needed, stay for
// their group's later compiles, and are replaced when they die or another group needs their place.
std::unique_ptr<CompileQueue> StartWorkerPool(int workers, const WorkerOptions& options,
                                              DataFolder data);

}  // namespace tenon

#endif  // TENON_SERVER_COMPILE_WORKER_POOL_H_
