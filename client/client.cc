#include "client/client.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "base/formats/artifact_file.h"
#include "base/formats/manifest.h"
#include "base/formats/tensor_proto.h"
#include "base/formats/user_file.h"
#include "base/rpc/address.h"
#include "base/rpc/blob_client.h"
#include "base/rpc/channel.h"
#include "base/rpc/error_proto.h"
#include "base/status.h"
#include "base/system/temporary_folder.h"
#include "client/session.h"
#include "grpcpp/channel.h"
#include "tenon/v1/artifact.pb.h"
#include "tenon/v1/job_service.grpc.pb.h"

namespace tenon {
namespace {

using Stub = v1::Jobs::Stub;

constexpr absl::Duration kFirstAnswerTimeout = absl::Seconds(5);
constexpr absl::Duration kAnswerTimeout = absl::Seconds(60);
// A blob's transfer has as long as it would take at this speed, besides the time for an answer.
constexpr int64_t kSlowestBytesPerSecond = 32 << 10;
// The server enforces a job's timeout, and its error says more than ours. This lets that arrive.
constexpr absl::Duration kTimeoutGrace = absl::Seconds(4);
// A job may be silent for hours, and so may a server that hangs. After this long, we ask which.
constexpr absl::Duration kWatchTimeout = absl::Seconds(45);
// For a server that has already been given up once.
constexpr absl::Duration kProbeTimeout = absl::Seconds(1);
constexpr int kUploadTries = 3;
constexpr absl::Duration kRetryInterval = absl::Milliseconds(100);
constexpr absl::Duration kAttachPollInterval = absl::Milliseconds(2);

// A server that shuts down cancels its calls.
bool IsDropped(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status);
}

bool IsUnanswered(const absl::Status& status) {
  return IsDropped(status) || absl::IsDeadlineExceeded(status);
}

absl::Status CheckAddress(const std::string& address) {
  const std::optional<Address> parsed = ParseAddress(address);
  if (parsed && parsed->port > 0 && !absl::StrContains(address, '/')) return absl::OkStatus();
  return InputError("the server's address \"", address, "\" is not of the form HOST:PORT");
}

absl::Status Probe(const std::shared_ptr<grpc::Channel>& channel, absl::Duration timeout) {
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
  v1::ListRunnersResponse response;
  return FromGrpc(Stub(channel).ListRunners(&context, {}, &response));
}

absl::Status Greet(const std::shared_ptr<grpc::Channel>& channel, const std::string& address) {
  absl::Status status = Probe(channel, kFirstAnswerTimeout);
  if (status.ok()) return status;
  if (absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status))
    return Annotate(status, address);
  return absl::UnavailableError(
      absl::StrCat("cannot reach a Tenon server at ", address, ": ", status.message(),
                   "\n  hint: start one with `tenon serve`, or give no server to use a private "
                   "one. A server with TLS needs --tls-ca"));
}

absl::Status BlameUnknownJob(const absl::Status& status, const std::string& job) {
  return absl::IsNotFound(status) ? InputError("the server has no job \"", job, "\"") : status;
}

}  // namespace

struct Client::Shared {
  // An error if there is a private farm, and one of its programs has ended.
  absl::Status CheckPrivateFarm() const {
    return private_farm == nullptr ? absl::OkStatus() : private_farm->Check();
  }

  std::unique_ptr<PrivateFarm> private_farm;
  std::shared_ptr<grpc::Channel> channel;
  // Patience is spent once for each outage, not once for each job of a long suite.
  std::atomic<bool> has_given_up = false;

  std::mutex mutex;
  std::map<std::string, Deadline> deadlines;  // Of the jobs between Submit and Wait that have one.
};

Client::Client(ClientOptions options)
    : options_(std::move(options)), shared_(std::make_shared<Shared>()) {}

Client::Deadline Client::DeadlineFor(absl::Duration timeout) const {
  const absl::Time time = absl::Now() + timeout + kTimeoutGrace;
  return timeout != absl::ZeroDuration() && time < deadline_.time ? Deadline{time, timeout}
                                                                  : deadline_;
}

Client Client::Until(Deadline deadline) const {
  Client bounded = *this;
  if (deadline.time < deadline_.time) bounded.deadline_ = deadline;
  return bounded;
}

Client Client::Within(absl::Duration timeout) const { return Until(DeadlineFor(timeout)); }

absl::Status Client::Persist(int64_t blob_bytes, absl::FunctionRef<absl::Status(absl::Time)> call,
                             absl::Time lost_at) const {
  const Deadline deadline = DeadlineFor(options_.timeout);
  const absl::Duration allowance =
      kAnswerTimeout + absl::Seconds(blob_bytes / kSlowestBytesPerSecond);
  const auto attempt = [&] { return call(std::min(deadline.time, absl::Now() + allowance)); };
  const auto is_late = [&] { return absl::Now() + kRetryInterval >= deadline.time; };

  absl::Status status =
      shared_->has_given_up ? Probe(shared_->channel, kProbeTimeout) : absl::OkStatus();
  if (!IsUnanswered(status)) {
    shared_->has_given_up = false;
    status = attempt();
  }
  if (IsDropped(status) && !shared_->has_given_up && !is_late()) {
    v1::JobEvent event;
    event.set_note(absl::StrCat("lost the server at ", options_.server, "; trying again for ",
                                absl::FormatDuration(options_.patience)));
    Tell(event);
    const absl::Time end = std::min(absl::Now(), lost_at) + options_.patience;
    for (; IsDropped(status) && absl::Now() < end && !is_late(); status = attempt()) {
      TENON_RETURN_IF_ERROR(shared_->CheckPrivateFarm());
      absl::SleepFor(kRetryInterval);
    }
  }
  if (!IsUnanswered(status)) return status;
  shared_->has_given_up = true;
  const std::string_view cause = IsDropped(status) ? status.message() : "it does not answer";
  if (!is_late())
    return absl::UnavailableError(
        absl::StrCat("lost the server at ", options_.server, ": ", cause));
  return absl::DeadlineExceededError(
      absl::StrCat("the timeout of ", absl::FormatDuration(deadline.timeout),
                   " passed while waiting for the server at ", options_.server,
                   IsDropped(status) ? absl::StrCat(": ", cause) : ""));
}

template <typename Response, typename Method, typename Request>
absl::StatusOr<Response> Client::Call(Method method, const Request& request,
                                      absl::Time lost_at) const {
  Response response;
  const auto ask = [&](absl::Time end) {
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(end));
    return FromGrpc((Stub(shared_->channel).*method)(&context, request, &response));
  };
  TENON_RETURN_IF_ERROR(Persist(/*blob_bytes=*/0, ask, lost_at));
  return response;
}

absl::StatusOr<std::unique_ptr<Client>> Client::Open(ClientOptions options) {
  std::unique_ptr<Client> client(new Client(std::move(options)));
  Shared& shared = *client->shared_;
  std::string& address = client->options_.server;
  if (address.empty()) {
    TENON_ASSIGN_OR_RETURN(shared.private_farm, PrivateFarm::Start(client->options_.home,
                                                                   client->options_.private_runner,
                                                                   client->options_.private_gpus));
    address = shared.private_farm->address();
    client->options_.credentials = {};
  }
  TENON_RETURN_IF_ERROR(CheckAddress(address));
  TENON_ASSIGN_OR_RETURN(shared.channel, Dial(address, client->options_.credentials));
  if (shared.private_farm == nullptr) {
    TENON_RETURN_IF_ERROR(Greet(shared.channel, address));
  } else if (client->options_.private_runner) {
    TENON_RETURN_IF_ERROR(client->AwaitPrivateRunner());
  }
  return client;
}

// Even a compile needs the runner, whose processor decides what a bare target means.
absl::Status Client::AwaitPrivateRunner() const {
  for (const absl::Time end = absl::Now() + kAnswerTimeout; absl::Now() < end;) {
    TENON_ASSIGN_OR_RETURN(const std::vector<v1::RunnerStatus> runners, ListRunners());
    if (!runners.empty()) return absl::OkStatus();
    TENON_RETURN_IF_ERROR(shared_->CheckPrivateFarm());
    absl::SleepFor(kAttachPollInterval);
  }
  return absl::DeadlineExceededError("the private runner did not attach to its server");
}

absl::StatusOr<v1::JobResult> Client::Do(const Model& model, const JobRequest& request) const {
  const Client bounded = Within(TimeoutOf(request));
  TENON_ASSIGN_OR_RETURN(const std::string job, bounded.Start(model, request));
  return bounded.Wait(job);
}

absl::StatusOr<std::string> Client::Start(const Model& model, const JobRequest& request) const {
  return Start(model, request,
               [](const Client& client, const v1::JobSpec& spec) { return client.Submit(spec); });
}

absl::StatusOr<std::string> Client::Start(const Model& model, const JobRequest& request,
                                          Submitter submit) const {
  const Client bounded = Within(TimeoutOf(request));
  for (int tries = 1;; ++tries) {
    TENON_ASSIGN_OR_RETURN(const v1::JobSpec spec, bounded.Upload(model, request));
    absl::StatusOr<std::string> job = submit(bounded, spec);
    if (!absl::IsFailedPrecondition(job.status()) || tries == kUploadTries) return job;
  }
}

absl::StatusOr<v1::JobSpec> Client::Upload(const Model& model, const JobRequest& request) const {
  std::vector<LocalBlob> blobs;
  TENON_ASSIGN_OR_RETURN(v1::JobSpec spec, MakeJobSpec(model, request, blobs));
  TENON_RETURN_IF_ERROR(Within(request.timeout).Push(blobs));
  return spec;
}

absl::Status Client::Push(const std::vector<LocalBlob>& blobs) const {
  std::map<std::string_view, const LocalBlob*> by_digest;
  std::vector<BlobId> ids;
  for (const LocalBlob& blob : blobs) {
    if (by_digest.emplace(blob.id.digest, &blob).second) ids.push_back(blob.id);
  }

  const Client bounded = Within(options_.timeout);
  std::vector<BlobId> missing;
  // To answer, a server may copy any of them to its bucket.
  int64_t bytes_in_all = 0;
  for (const BlobId& id : ids) bytes_in_all += id.size;
  TENON_RETURN_IF_ERROR(bounded.Persist(bytes_in_all, [&](absl::Time end) -> absl::Status {
    TENON_ASSIGN_OR_RETURN(missing, BlobClient(shared_->channel, end).FindMissing(ids));
    return absl::OkStatus();
  }));
  for (size_t i = 0; i < missing.size(); ++i) {
    const auto blob = by_digest.find(missing[i].digest);
    if (blob == by_digest.end()) return absl::InternalError("the server asked for an unknown blob");
    TellProgress("upload", i, missing.size());
    TENON_RETURN_IF_ERROR(blob->second->lend([&](std::string_view bytes) {
      return bounded.Persist(missing[i].size, [&](absl::Time end) {
        return BlobClient(shared_->channel, end).Upload(missing[i], bytes);
      });
    }));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Session>> Client::OpenSession(const Model& model,
                                                             JobRequest request) const {
  request.kind = JobKind::kSession;
  std::unique_ptr<Session> session;
  const auto open = [&](const Client& /*bounded*/,
                        const v1::JobSpec& spec) -> absl::StatusOr<std::string> {
    TENON_ASSIGN_OR_RETURN(session, Session::Open(*this, shared_->channel, spec));
    return session->job();
  };
  TENON_RETURN_IF_ERROR(Start(model, request, open).status());
  return session;
}

absl::StatusOr<std::string> Client::Submit(const v1::JobSpec& spec) const {
  absl::BitGen random;
  v1::SubmitRequest request;
  *request.mutable_spec() = spec;
  request.set_idempotency_key(absl::StrCat(absl::Hex(absl::Uniform<uint64_t>(random)), "-",
                                           absl::Hex(absl::Uniform<uint64_t>(random))));
  const Client bounded = Within(absl::Milliseconds(spec.timeout_ms()));
  TENON_ASSIGN_OR_RETURN(const v1::Job job, bounded.Call<v1::Job>(&Stub::Submit, request));
  if (spec.timeout_ms() != 0 && !spec.detached()) {
    const std::lock_guard lock(shared_->mutex);
    shared_->deadlines[job.id()] = bounded.deadline_;
  }
  return job.id();
}

absl::StatusOr<v1::JobResult> Client::Wait(const std::string& job) const {
  Deadline deadline;
  {
    const std::lock_guard lock(shared_->mutex);
    if (const auto entry = shared_->deadlines.extract(job)) deadline = entry.mapped();
  }
  // The job may have ended in good time, and long ago.
  deadline.time = std::max(deadline.time, absl::Now() + kTimeoutGrace);
  absl::StatusOr<v1::JobResult> result = Until(deadline).Within(options_.timeout).Follow(job);
  // A job that waited in vain for a private runner should say what became of it.
  if (!result.ok() && !IsInputFault(result.status()))
    TENON_RETURN_IF_ERROR(shared_->CheckPrivateFarm());
  return result;
}

absl::StatusOr<v1::JobResult> Client::Follow(const std::string& job) const {
  Stub stub(shared_->channel);
  v1::WatchRequest request;
  request.set_job(job);
  v1::JobEvent last;
  v1::Job record;
  std::optional<v1::JobResult> interim;
  while (true) {
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(std::min(deadline_.time, absl::Now() + kWatchTimeout)));
    request.set_after(last.number());
    const auto stream = stub.Watch(&context, request);
    for (v1::JobEvent event; stream->Read(&event); last = std::move(event)) {
      if (event.has_interim()) interim = event.interim();
      Tell(event);
    }
    const absl::Status status = FromGrpc(stream->Finish());

    if (last.has_result()) return std::move(*last.mutable_result());
    if (last.has_error()) return FromProto(last.error());
    if (!status.ok() && !IsUnanswered(status)) return BlameUnknownJob(status, job);
    // The job had ended before this stream, which gave nothing. A database that loses some events
    // in a crash gives their numbers to later ones.
    if (last.number() == request.after() && record.has_result()) return record.result();
    if (last.number() == request.after() && record.has_error()) return FromProto(record.error());
    // A stream may be silent for long, so it takes a unary call to show that the server is there.
    const absl::Time lost_at = IsDropped(status) ? absl::Now() : absl::InfiniteFuture();
    absl::SleepFor(kRetryInterval);
    v1::GetRequest question;
    question.set_job(job);
    absl::StatusOr<v1::Job> answer = Call<v1::Job>(&Stub::Get, question, lost_at);
    if (interim && !interim->execution().has_bench() && IsUnanswered(answer.status())) {
      interim->set_no_divergence(ToProto(answer.status()).message());
      return *std::move(interim);
    }
    if (!answer.ok()) return BlameUnknownJob(answer.status(), job);
    record = *std::move(answer);
  }
}

absl::StatusOr<v1::Job> Client::GetJob(const std::string& job) const {
  v1::GetRequest request;
  request.set_job(job);
  absl::StatusOr<v1::Job> record = Call<v1::Job>(&Stub::Get, request);
  return record.ok() ? record : BlameUnknownJob(record.status(), job);
}

absl::StatusOr<v1::Job> Client::Cancel(const std::string& job) const {
  v1::CancelRequest request;
  request.set_job(job);
  absl::StatusOr<v1::Job> record = Call<v1::Job>(&Stub::Cancel, request);
  return record.ok() ? record : BlameUnknownJob(record.status(), job);
}

absl::StatusOr<std::vector<v1::Job>> Client::ListJobs(const v1::ListRequest& request) const {
  TENON_ASSIGN_OR_RETURN(const auto response, Call<v1::ListResponse>(&Stub::List, request));
  return std::vector(response.jobs().begin(), response.jobs().end());
}

absl::StatusOr<std::vector<v1::RunnerStatus>> Client::ListRunners() const {
  TENON_ASSIGN_OR_RETURN(const auto response, Call<v1::ListRunnersResponse>(
                                                  &Stub::ListRunners, v1::ListRunnersRequest()));
  return std::vector(response.runners().begin(), response.runners().end());
}

absl::StatusOr<v1::ServerDescription> Client::Describe() const {
  return Call<v1::ServerDescription>(&Stub::Describe, v1::DescribeRequest());
}

absl::Status Client::KeepSchedules(const v1::TuningRecords& records) const {
  return Call<v1::KeepSchedulesResponse>(&Stub::KeepSchedules, records).status();
}

absl::StatusOr<std::string> Client::FetchBlob(const BlobId& id) const {
  std::string bytes;
  TENON_RETURN_IF_ERROR(Persist(id.size, [&](absl::Time end) -> absl::Status {
    TENON_ASSIGN_OR_RETURN(bytes, BlobClient(shared_->channel, end).Get(id));
    return absl::OkStatus();
  }));
  return bytes;
}

absl::StatusOr<std::vector<NamedTensor>> Client::FetchOutputs(
    const v1::Execution& execution) const {
  return FetchTensors(execution.outputs());
}

absl::StatusOr<std::vector<NamedTensor>> Client::FetchTensors(
    const google::protobuf::RepeatedPtrField<v1::NamedTensor>& tensors) const {
  std::vector<NamedTensor> fetched;
  for (const v1::NamedTensor& each : tensors) {
    TellProgress("download", fetched.size(), tensors.size());
    TENON_ASSIGN_OR_RETURN(const TensorType type, CheckedType(each.tensor()));
    std::string bytes = each.tensor().data();
    if (each.tensor().has_blob()) {
      TENON_ASSIGN_OR_RETURN(bytes, FetchBlob(FromProto(each.tensor().blob())));
    }
    if (std::ssize(bytes) != type.bytes()) {
      return absl::DataLossError(absl::StrCat("tensor \"", each.name(), "\" has the wrong size"));
    }
    fetched.push_back({each.name(), Tensor(type, std::move(bytes))});
  }
  return fetched;
}

absl::Status Client::SaveArtifact(const BlobId& artifact, const std::string& path) const {
  TENON_RETURN_IF_ERROR(CheckWritable(path));
  TENON_ASSIGN_OR_RETURN(const std::string manifest_bytes, FetchBlob(artifact));
  TENON_ASSIGN_OR_RETURN(const v1::Manifest manifest, ParseManifest(manifest_bytes));

  // Weights may not fit in memory, nor in the system's temporary folder, which often is memory.
  const absl::StatusOr<TemporaryFolder> staging = TemporaryFolder::Create(path + ".part-");
  if (!staging.ok()) return InputError("cannot make a folder beside ", path);
  TENON_ASSIGN_OR_RETURN(const BlobFolder folder, BlobFolder::Open(staging->path()));
  TENON_RETURN_IF_ERROR(folder.Write(manifest_bytes).status());
  const std::vector<BlobId> ids = BlobsOf(manifest);
  for (size_t i = 0; i < ids.size(); ++i) {
    TellProgress("download", i, ids.size());
    TENON_RETURN_IF_ERROR(Persist(ids[i].size, [&](absl::Time end) {
      return BlobClient(shared_->channel, end).Pull({&ids[i], 1}, folder);
    }));
  }
  return WriteArtifactFile(path, artifact, folder);
}

void Client::Tell(const v1::JobEvent& event) const {
  if (options_.on_event) options_.on_event(event);
}

void Client::TellProgress(std::string_view stage, size_t done, size_t total) const {
  v1::JobEvent event;
  event.mutable_progress()->set_stage(stage);
  event.mutable_progress()->set_done(done);
  event.mutable_progress()->set_total(total);
  Tell(event);
}

}  // namespace tenon
