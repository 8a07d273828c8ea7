#ifndef TENON_SERVER_COMPILE_WORKER_PROCESS_H_
#define TENON_SERVER_COMPILE_WORKER_PROCESS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/home/data_folder.h"
#include "base/home/scratch.h"
#include "base/process/child_process.h"
#include "server/compile/compile_queue.h"

namespace tenon {

// The hidden subcommand with which the server starts its own program as a compile worker. Its flags
// and arguments are the WorkerSettings.
inline constexpr char kWorkerCommand[] = "compile-worker";

struct WorkerOptions {
  // A compile that takes longer fails with kDeadlineExceeded.
  absl::Duration time_limit = absl::Minutes(30);
  // One that takes more fails with kResourceExhausted. 0 means no limit.
  int64_t memory_limit = int64_t{16} << 30;
  bool is_isolated = true;
};

// The server's end of one compile worker, which serves order after order of one group.
class WorkerProcess {
 public:
  static absl::StatusOr<std::unique_ptr<WorkerProcess>> Start(const WorkerOptions& options,
                                                              const DataFolder& data,
                                                              const std::string& group);

  // Whether it is alive, is this group's, and still has its folders.
  bool CanServe(const std::string& group) const;

  // A compile would disturb a benchmark on this machine's processor, so it stops while one runs.
  absl::StatusOr<v1::JobResult> Compile(const CompileOrder& order);

  // Ends a Compile in another thread.
  void Kill();

 private:
  WorkerProcess(const WorkerOptions& options, DataFolder data, std::string group);

  absl::Status CopySchedules(const v1::JobSpec& work);
  // Waits until no benchmark has or wants the processor.
  Descriptor TakeTurn(const CompileOrder& order, const v1::Progress& progress);
  absl::Status Explain(const absl::Status& death, const std::string& stage) const;

  const WorkerOptions options_;
  const DataFolder data_;
  const std::string group_;
  std::vector<std::string> folders_;
  std::string identity_;  // Of the folders.
  std::string revision_;  // Of its copy of the schedules.
  std::unique_ptr<Scratch> scratch_;
  std::unique_ptr<ChildProcess> process_;
};

}  // namespace tenon

#endif  // TENON_SERVER_COMPILE_WORKER_PROCESS_H_
