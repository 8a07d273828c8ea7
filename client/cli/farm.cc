#include "client/cli/farm.h"

#include <iostream>
#include <utility>

#include "base/status.h"
#include "tenon/v1/job.pb.h"

namespace tenon::cli {
namespace {

constexpr absl::Duration kCancelTimeout = absl::Seconds(1);

}  // namespace

Farm::Farm(ClientOptions options, std::string token_file, std::string tls_ca_file)
    : options_(std::move(options)),
      token_file_(std::move(token_file)),
      tls_ca_file_(std::move(tls_ca_file)),
      progress_(std::cerr, ProgressDisplay::ColumnsOfStandardError()) {
  options_.on_event = [this](const auto& event) { progress_.Show(event); };
}

absl::StatusOr<std::unique_ptr<Client>> Farm::Connect() {
  if (!options_.server.empty()) {
    TENON_ASSIGN_OR_RETURN(options_.credentials, Credentials::Read(token_file_, tls_ca_file_));
  }
  return Client::Open(options_);
}

absl::StatusOr<const Client*> Farm::client() {
  std::call_once(connection_, [this] { client_ = Connect(); });
  if (!client_) return absl::FailedPreconditionError("the farm is closed");
  if (!client_->ok()) return client_->status();
  return (*client_)->get();
}

absl::StatusOr<std::string> Farm::Submit(const Model& model, const JobRequest& request) {
  TENON_ASSIGN_OR_RETURN(const Client* connected, client());
  return connected->Start(model, request, [this](const Client& bounded, const v1::JobSpec& spec) {
    return SubmitBy(bounded, spec);
  });
}

absl::StatusOr<std::string> Farm::SubmitBy(const Client& client, const v1::JobSpec& spec) {
  const std::lock_guard lock(mutex_);
  TENON_ASSIGN_OR_RETURN(std::string job, client.Submit(spec));
  if (!spec.detached()) jobs_to_cancel_.insert(job);
  return job;
}

absl::StatusOr<v1::JobResult> Farm::Wait(const std::string& job) {
  TENON_ASSIGN_OR_RETURN(const Client* connected, client());
  absl::StatusOr<v1::JobResult> result = connected->Wait(job);
  const std::lock_guard lock(mutex_);
  jobs_to_cancel_.erase(job);
  return result;
}

ShapeCheck Farm::PlanWithShapes(const Model& model, JobRequest request) {
  JobRequest plan{.kind = JobKind::kPlan,
                  .compile = std::move(request.compile),
                  .timeout = request.timeout,
                  .priority = request.priority};
  plan.compile.emit.clear();
  return [this, &model, plan](const std::map<std::string, Shape>& shapes) -> absl::Status {
    JobRequest bound = plan;
    bound.compile.shapes.insert(shapes.begin(), shapes.end());
    TENON_ASSIGN_OR_RETURN(const std::string job, Submit(model, bound));
    return Wait(job).status();
  };
}

void Farm::Close() {
  const std::lock_guard lock(mutex_);
  client_.reset();
}

void Farm::Interrupt() {
  mutex_.lock();  // For good: the command must not go on to its next job.
  progress_.Clear();
  // A private farm ends with the process, and its jobs with it.
  if (options_.server.empty() || jobs_to_cancel_.empty()) return;
  const Client bounded = client().value()->Within(kCancelTimeout);
  for (const std::string& job : jobs_to_cancel_) {
    const absl::Status status = bounded.Cancel(job).status();
    progress_.Notice(status.ok() ? absl::StrCat("cancelled job ", job)
                                 : absl::StrCat("cannot cancel job ", job, ": ", status.message()));
  }
}

}  // namespace tenon::cli
