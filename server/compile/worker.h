// The compile worker: the only process of the server that runs the compiler.

#ifndef TENON_SERVER_COMPILE_WORKER_H_
#define TENON_SERVER_COMPILE_WORKER_H_

#include <string>

#include "absl/status/status.h"

namespace tenon {

struct WorkerSettings {
  std::string folder;   // Its group's, with the blobs and the cache of kernels.
  std::string scratch;  // Its own, with a copy of the group's tuned schedules.
  bool is_isolated = true;
  bool shares_blobs = false;  // With other groups, as read-only hard links.
};

// Confines this process to those folders, and serves the parent process until it closes the socket.
// The parent sends a JobSpec that compiles, plans or diffs, and gets JobEvents back: any number
// with `progress`, then one with `result` or `error`.
absl::Status ServeCompiles(const WorkerSettings& settings);

}  // namespace tenon

#endif  // TENON_SERVER_COMPILE_WORKER_H_
