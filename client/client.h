// Tenon's C++ client.
//
//   TENON_ASSIGN_OR_RETURN(const auto client, Client::Open({.server = "farm:7070"}));
//   TENON_ASSIGN_OR_RETURN(const Model model, LoadModel("resnet18.onnx"));
//   TENON_ASSIGN_OR_RETURN(const v1::JobResult result,
//                          client->Do(model, {.kind = JobKind::kRun, .inputs = {{"input",
//                          image}}}));
//   TENON_ASSIGN_OR_RETURN(const auto outputs, client->FetchOutputs(result.execution()));
//
// IsInputFault tells whether an error is the input's or the farm's.

#ifndef TENON_CLIENT_CLIENT_H_
#define TENON_CLIENT_CLIENT_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/blobs/digest.h"
#include "base/rpc/credentials.h"
#include "base/tensor.h"
#include "client/job_request.h"
#include "client/model.h"
#include "client/private_farm.h"
#include "google/protobuf/repeated_ptr_field.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace tenon {

namespace v1 {
class Execution;
class NamedTensor;
class Job;
class JobEvent;
class JobResult;
class JobSpec;
class ListRequest;
class RunnerStatus;
class ServerDescription;
class TuningRecords;
}  // namespace v1

class Session;  // In session.h.

struct ClientOptions {
  // HOST:PORT. If it is empty, the client starts a PrivateFarm, with its caches in `home`.
  std::string server;
  std::string home;
  // Whether that farm has a runner. Plans and diffs need none, and start sooner without.
  bool private_runner = true;
  // Whether that runner looks for GPUs, whose drivers are slow to start.
  bool private_gpus = true;
  // How long to go on trying once a server that did answer has stopped answering.
  absl::Duration patience = absl::Seconds(30);
  // Told, on the calling thread, of each event of the jobs that are waited for. The client's own
  // progress and notes come as events with the number 0. May be empty.
  std::function<void(const v1::JobEvent&)> on_event;
  // For `server`. See Credentials::Read.
  Credentials credentials;
  // Bounds each call, as Client::Within does. Zero for none.
  absl::Duration timeout;
};

// A connection to a server. Thread-safe, and its copies share the connection.
//
// Every call outlasts a dropped connection, and every call ends. One about a job that has a timeout
// ends at most 4 s after that. Without one, a job is waited for as long as the server answers. A
// server that has stopped is noticed within 30 s, and given up once `patience` has run out too. One
// that keeps its connection up has a minute to answer, and a second more for each 32 KiB of a blob.
class Client {
 public:
  // Fails at once if no server answers. A private farm has any runner by the time this returns.
  static absl::StatusOr<std::unique_ptr<Client>> Open(ClientOptions options);

  // HOST:PORT, of a private farm too.
  const std::string& server() const { return options_.server; }

  // A copy, all of whose calls end at most 4 s after `timeout` from now, with kDeadlineExceeded if
  // need be. It bounds several calls together, such as a job and the download of its outputs. Zero
  // sets no bound.
  Client Within(absl::Duration timeout) const;

  // Start, and then Wait.
  absl::StatusOr<v1::JobResult> Do(const Model& model, const JobRequest& request) const;

  // Compiles the model if need be, and loads it on a runner. The request's kind does not matter.
  absl::StatusOr<std::unique_ptr<Session>> OpenSession(const Model& model,
                                                       JobRequest request) const;

  // Upload, and then Submit, or `submit` in its place. It does both again if the server loses a
  // blob in between.
  using Submitter =
      absl::FunctionRef<absl::StatusOr<std::string>(const Client&, const v1::JobSpec&)>;
  absl::StatusOr<std::string> Start(const Model& model, const JobRequest& request) const;
  absl::StatusOr<std::string> Start(const Model& model, const JobRequest& request,
                                    Submitter submit) const;

  // Sends what the server lacks of the model and the tensors, and returns the job to submit.
  absl::StatusOr<v1::JobSpec> Upload(const Model& model, const JobRequest& request) const;
  // Returns the id of the new job. kFailedPrecondition if the server lacks a blob that it names.
  absl::StatusOr<std::string> Submit(const v1::JobSpec& spec) const;
  // Follows the job from its first event to its result or its error. No event is told twice. A
  // check that has told of a difference gives that, even if the server is then given up.
  absl::StatusOr<v1::JobResult> Wait(const std::string& job) const;

  // An unknown id is an input error.
  absl::StatusOr<v1::Job> GetJob(const std::string& job) const;
  absl::StatusOr<v1::Job> Cancel(const std::string& job) const;
  absl::StatusOr<std::vector<v1::Job>> ListJobs(const v1::ListRequest& request) const;
  absl::StatusOr<std::vector<v1::RunnerStatus>> ListRunners() const;
  // kUnimplemented from a server that is too old to say.
  absl::StatusOr<v1::ServerDescription> Describe() const;
  // For the server's later compiles.
  absl::Status KeepSchedules(const v1::TuningRecords& records) const;

  absl::StatusOr<std::string> FetchBlob(const BlobId& id) const;
  absl::StatusOr<std::vector<NamedTensor>> FetchOutputs(const v1::Execution& execution) const;
  absl::StatusOr<std::vector<NamedTensor>> FetchTensors(
      const google::protobuf::RepeatedPtrField<v1::NamedTensor>& tensors) const;
  // Writes a .tenon file.
  absl::Status SaveArtifact(const BlobId& artifact, const std::string& path) const;

 private:
  friend class Session;

  struct Deadline {
    absl::Time time = absl::InfiniteFuture();
    absl::Duration timeout;  // That it came from.
  };
  struct Shared;

  explicit Client(ClientOptions options);

  absl::Status AwaitPrivateRunner() const;
  // The bound on a call that starts now, and has this timeout of its own.
  Deadline DeadlineFor(absl::Duration timeout) const;
  Client Until(Deadline deadline) const;
  // Sends those that the server lacks.
  absl::Status Push(const std::vector<LocalBlob>& blobs) const;
  // Wait, by this client's deadline.
  absl::StatusOr<v1::JobResult> Follow(const std::string& job) const;

  // Makes a call that is safe to repeat, until the server answers it or patience runs out. The call
  // moves up to `blob_bytes`, and is given the time by which it must end. Patience counts from
  // its first failure, or from `lost_at` if that is earlier.
  absl::Status Persist(int64_t blob_bytes, absl::FunctionRef<absl::Status(absl::Time)> call,
                       absl::Time lost_at = absl::InfiniteFuture()) const;
  // Persist, for one unary method of the Jobs service.
  template <typename Response, typename Method, typename Request>
  absl::StatusOr<Response> Call(Method method, const Request& request,
                                absl::Time lost_at = absl::InfiniteFuture()) const;

  void Tell(const v1::JobEvent& event) const;
  void TellProgress(std::string_view stage, size_t done, size_t total) const;

  ClientOptions options_;
  std::shared_ptr<Shared> shared_;
  Deadline deadline_;
};

}  // namespace tenon

#endif  // TENON_CLIENT_CLIENT_H_
