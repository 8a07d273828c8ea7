// The farm as one command uses it: a client, with progress and with Ctrl-C.

#ifndef TENON_CLIENT_CLI_FARM_H_
#define TENON_CLIENT_CLI_FARM_H_

#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/progress_display.h"
#include "client/cli/tensor_arguments.h"
#include "client/client.h"

namespace tenon::cli {

// Thread-safe.
class Farm {
 public:
  // It sets `on_event` itself, and `credentials` from the two files.
  Farm(ClientOptions options, std::string token_file, std::string tls_ca_file);

  ProgressDisplay& progress() { return progress_; }

  // Connects on first use, so that a faulty input is reported without a farm. A failure is final.
  absl::StatusOr<const Client*> client();
  // Starts a private farm ahead of its first use, which reports any failure.
  void StartIfPrivate() {
    if (options_.server.empty()) client().IgnoreError();
  }

  // Makes a job and returns its id. Interrupt cancels it, unless it is detached, until Wait
  // returns.
  absl::StatusOr<std::string> Submit(const Model& model, const JobRequest& request);
  absl::StatusOr<v1::JobResult> Wait(const std::string& job);

  // A check by a job that only plans the model. This and the model must outlast it.
  ShapeCheck PlanWithShapes(const Model& model, JobRequest request);

  // Disconnects, and stops a private farm.
  void Close();

  // For another thread, before it ends the process. Submit and Wait do not return afterwards.
  void Interrupt();

 private:
  absl::StatusOr<std::unique_ptr<Client>> Connect();
  absl::StatusOr<std::string> SubmitBy(const Client& client, const v1::JobSpec& spec);

  ClientOptions options_;
  const std::string token_file_;
  const std::string tls_ca_file_;
  ProgressDisplay progress_;
  std::once_flag connection_;
  std::optional<absl::StatusOr<std::unique_ptr<Client>>> client_;

  // Held while a job is submitted, so that Interrupt cannot miss one that the server has.
  std::mutex mutex_;
  std::set<std::string> jobs_to_cancel_;
};

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_FARM_H_
