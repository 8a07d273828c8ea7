#ifndef TENON_RUNNER_DAEMON_TASK_RUNNER_H_
#define TENON_RUNNER_DAEMON_TASK_RUNNER_H_

#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "base/blobs/blob_verifier.h"
#include "base/home/data_folder.h"
#include "base/rpc/blob_client.h"
#include "runner/daemon/executor_process.h"
#include "runner/daemon/session_host.h"

namespace tenon::runner {

// What the devices of one runner share.
struct RunnerStore {
  DataFolder data;
  StoreLimit limit;
  BlobVerifier& blobs;  // Over the blobs of every group.
};

// What a device takes the lock of: its card, which another driver may offer too; or else itself,
// unless it may compute on the processor.
std::string HardwareUnder(const v1::Device& device);

// Does the tasks of one device, one at a time: fetches the blobs that a task lacks, has an executor
// do it, and uploads its outputs. An executor that dies, is killed to stop a task, or is another
// group's, is replaced for the next.
class TaskRunner {
 public:
  TaskRunner(ExecutorOptions options, RunnerStore store, BlobClient server,
             const v1::Device& device);

  // Starts an executor for a server with no tokens, so that the first task need not wait for one.
  absl::Status WarmUp() { return PrepareExecutor(""); }

  // The outcome has no lease. Its error is kCancelled if `stop` is requested.
  v1::TaskOutcome Run(const v1::Task& task, const std::stop_token& stop,
                      ProgressListener on_progress);

  SessionHost& sessions() { return sessions_; }

 private:
  absl::StatusOr<v1::TaskOutcome> Attempt(const v1::Task& task, const std::stop_token& stop,
                                          ProgressListener on_progress);
  absl::StatusOr<v1::TaskOutcome> AttemptForSession(const v1::Task& task,
                                                    const std::stop_token& stop,
                                                    ProgressListener on_progress);
  // Has the executor do the task, once it has the device, and uploads the outputs.
  absl::StatusOr<v1::TaskOutcome> Perform(ExecutorProcess& executor, const v1::Task& task,
                                          const std::stop_token& stop,
                                          ProgressListener on_progress);
  // Gives the size of the weights of the task's models.
  absl::StatusOr<int64_t> Fetch(const v1::Task& task, const std::stop_token& stop,
                                ProgressListener on_progress);
  absl::Status Pull(const BlobId& blob);
  absl::Status PrepareExecutor(const std::string& group);
  // Takes the device's lock. Nothing if a benchmark has waited too long for it.
  std::optional<Descriptor> AwaitDevice(const v1::Task& task, const std::stop_token& stop,
                                        ProgressListener on_progress);
  absl::Status UploadOutputs(const v1::TaskOutcome& outcome, const ExecutorProcess& executor,
                             const std::string& group);

  // Marks an error as this machine's, so that the job moves to another.
  absl::Status OwnFault(const absl::Status& status);

  const ExecutorOptions options_;
  const RunnerStore store_;
  const BlobClient server_;
  const std::string device_;
  const std::string hardware_;  // What it computes on.
  bool is_at_fault_ = false;    // For the current task.
  std::unique_ptr<ExecutorProcess> executor_;
  SessionHost sessions_;
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_DAEMON_TASK_RUNNER_H_
