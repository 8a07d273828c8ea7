#ifndef TENON_SERVER_COMPILE_COMPILE_QUEUE_H_
#define TENON_SERVER_COMPILE_COMPILE_QUEUE_H_

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "tenon/v1/compile.pb.h"
#include "tenon/v1/job.pb.h"

namespace tenon {

// One piece of work for the compiler, and whom to tell about it.
struct CompileOrder {
  // Names the job, which has at most one order at a time.
  std::string job;
  // A compile, a plan or a diff. Only the fields that the compiler reads are set.
  v1::JobSpec work;
  int priority = 0;
  std::string submitter;
  std::string group;  // Whose blobs and caches it may use.

  std::function<void()> started;
  std::function<void(const v1::Progress&)> progressed;
  // It has stopped for this reason, until its next progress.
  std::function<void(const std::string&)> paused;
  // The error is kAborted if the compiler died, so that another attempt may succeed.
  std::function<void(absl::StatusOr<v1::JobResult>)> finished;
};

// Runs compiles in the background: by priority, and then with their submitters taking turns.
// Thread-safe. An order's callbacks come one at a time, from the queue's own threads, and may call
// the queue; none comes after its destruction.
class CompileQueue {
 public:
  virtual ~CompileQueue() = default;

  virtual void Add(CompileOrder order) = 0;

  // Drops or stops the job's order, if it has one. Its callbacks may still come.
  virtual void Cancel(const std::string& job) = 0;
};

}  // namespace tenon

#endif  // TENON_SERVER_COMPILE_COMPILE_QUEUE_H_
