#include "client/client.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/random/random.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/time/clock.h"
#include "base/formats/artifact_file.h"
#include "base/formats/manifest.h"
#include "base/formats/user_file.h"
#include "base/rpc/blob_client.h"
#include "base/rpc/channel.h"
#include "base/rpc/error_proto.h"
#include "base/status.h"
#include "base/tensor_proto.h"
#include "grpcpp/channel.h"
#include "tenon/v1/artifact.pb.h"
#include "tenon/v1/job_service.grpc.pb.h"

namespace tenon {
namespace {

using Stub = v1::Jobs::Stub;

constexpr absl::Duration kFirstAnswerTimeout = absl::Seconds(5);
constexpr absl::Duration kAnswerTimeout = absl::Seconds(60);
constexpr absl::Duration kRetryInterval = absl::Milliseconds(100);
constexpr absl::Duration kAttachPollInterval = absl::Milliseconds(2);

// A server that shuts down cancels its calls.
bool IsDropped(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status);
}

absl::Status CheckAddress(const std::string& address) {
  const size_t colon = address.rfind(':');
  int port = 0;
  if (colon != 0 && colon != std::string::npos && !absl::StrContains(address, '/') &&
      absl::SimpleAtoi(address.substr(colon + 1), &port) && port > 0 && port <= UINT16_MAX) {
    return absl::OkStatus();
  }
  return InputError("the server's address \"", address, "\" is not of the form HOST:PORT");
}

absl::Status Greet(const std::shared_ptr<grpc::Channel>& channel, const std::string& address) {
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(absl::Now() + kFirstAnswerTimeout));
  v1::ListRunnersResponse response;
  const grpc::Status status = Stub(channel).ListRunners(&context, {}, &response);
  if (status.ok()) return absl::OkStatus();
  if (const absl::Status error = FromGrpc(status);
      absl::IsUnauthenticated(error) || absl::IsPermissionDenied(error))
    return Annotate(error, address);
  return absl::UnavailableError(
      absl::StrCat("cannot reach a Tenon server at ", address, ": ", status.error_message(),
                   "\n  hint: start one with `tenon serve`, or give no server to use a private "
                   "one. A server with TLS needs --tls-ca"));
}

absl::Status BlameUnknownJob(const absl::Status& status, const std::string& job) {
  return absl::IsNotFound(status) ? InputError("the server has no job \"", job, "\"") : status;
}

}  // namespace

absl::Status Client::Persist(absl::FunctionRef<absl::Status()> call) const {
  absl::Status status = call();
  if (IsDropped(status) && !has_given_up_) {
    v1::JobEvent event;
    event.set_note(absl::StrCat("lost the server at ", options_.server, "; trying again for ",
                                absl::FormatDuration(options_.patience)));
    Tell(event);
    const absl::Time end = absl::Now() + options_.patience;
    for (; IsDropped(status) && absl::Now() < end; status = call()) {
      if (private_farm_ != nullptr) TENON_RETURN_IF_ERROR(private_farm_->Check());
      absl::SleepFor(kRetryInterval);
    }
  }
  has_given_up_ = IsDropped(status);
  if (!IsDropped(status)) return status;
  return absl::UnavailableError(
      absl::StrCat("lost the server at ", options_.server, ": ", status.message()));
}

template <typename Response, typename Method, typename Request>
absl::StatusOr<Response> Client::Call(Method method, const Request& request) const {
  Response response;
  TENON_RETURN_IF_ERROR(Persist([&] {
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + kAnswerTimeout));
    return FromGrpc((Stub(channel_).*method)(&context, request, &response));
  }));
  return response;
}

absl::StatusOr<std::unique_ptr<Client>> Client::Open(ClientOptions options) {
  std::unique_ptr<Client> client(new Client(std::move(options)));
  std::string& address = client->options_.server;
  if (address.empty()) {
    TENON_ASSIGN_OR_RETURN(
        client->private_farm_,
        PrivateFarm::Start(client->options_.home, client->options_.private_runner,
                           client->options_.private_gpus));
    address = client->private_farm_->address();
    client->options_.credentials = {};
  }
  TENON_RETURN_IF_ERROR(CheckAddress(address));
  TENON_ASSIGN_OR_RETURN(client->channel_, Dial(address, client->options_.credentials));
  if (client->private_farm_ == nullptr) {
    TENON_RETURN_IF_ERROR(Greet(client->channel_, address));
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
    TENON_RETURN_IF_ERROR(private_farm_->Check());
    absl::SleepFor(kAttachPollInterval);
  }
  return absl::DeadlineExceededError("the private runner did not attach to its server");
}

absl::StatusOr<v1::JobResult> Client::Do(const Model& model, const JobRequest& request) const {
  TENON_ASSIGN_OR_RETURN(const v1::JobSpec spec, Upload(model, request));
  TENON_ASSIGN_OR_RETURN(const std::string job, Submit(spec));
  return Wait(job);
}

absl::StatusOr<v1::JobSpec> Client::Upload(const Model& model, const JobRequest& request) const {
  std::vector<LocalBlob> blobs;
  TENON_ASSIGN_OR_RETURN(v1::JobSpec spec, MakeJobSpec(model, request, blobs));
  std::map<std::string_view, const LocalBlob*> by_digest;
  std::vector<BlobId> ids;
  for (const LocalBlob& blob : blobs) {
    if (by_digest.emplace(blob.id.digest, &blob).second) ids.push_back(blob.id);
  }

  const BlobClient server(channel_);
  std::vector<BlobId> missing;
  TENON_RETURN_IF_ERROR(Persist([&]() -> absl::Status {
    TENON_ASSIGN_OR_RETURN(missing, server.FindMissing(ids));
    return absl::OkStatus();
  }));
  for (size_t i = 0; i < missing.size(); ++i) {
    const auto blob = by_digest.find(missing[i].digest);
    if (blob == by_digest.end()) return absl::InternalError("the server asked for an unknown blob");
    TellProgress("upload", i, missing.size());
    TENON_RETURN_IF_ERROR(blob->second->lend([&](std::string_view bytes) {
      return Persist([&] { return server.Upload(missing[i], bytes); });
    }));
  }
  return spec;
}

absl::StatusOr<std::string> Client::Submit(const v1::JobSpec& spec) const {
  absl::BitGen random;
  v1::SubmitRequest request;
  *request.mutable_spec() = spec;
  request.set_idempotency_key(absl::StrCat(absl::Hex(absl::Uniform<uint64_t>(random)), "-",
                                           absl::Hex(absl::Uniform<uint64_t>(random))));
  TENON_ASSIGN_OR_RETURN(const v1::Job job, Call<v1::Job>(&Stub::Submit, request));
  return job.id();
}

absl::StatusOr<v1::JobResult> Client::Wait(const std::string& job) const {
  Stub stub(channel_);
  v1::WatchRequest request;
  request.set_job(job);
  v1::JobEvent last;
  while (true) {
    grpc::ClientContext context;
    request.set_after(last.number());
    const auto stream = stub.Watch(&context, request);
    for (v1::JobEvent event; stream->Read(&event); last = std::move(event)) Tell(event);
    const absl::Status status = FromGrpc(stream->Finish());

    if (last.has_result()) return std::move(*last.mutable_result());
    if (last.has_error()) {
      // A job that waited in vain for a private runner should say what became of it.
      absl::Status error = FromProto(last.error());
      if (private_farm_ != nullptr && !IsInputFault(error)) {
        TENON_RETURN_IF_ERROR(private_farm_->Check());
      }
      return error;
    }
    if (!status.ok() && !IsDropped(status)) return BlameUnknownJob(status, job);
    // A stream may be silent for long, so it takes a unary call to show that the server is back.
    absl::SleepFor(kRetryInterval);
    TENON_RETURN_IF_ERROR(GetJob(job).status());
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
  TENON_RETURN_IF_ERROR(Persist([&]() -> absl::Status {
    TENON_ASSIGN_OR_RETURN(bytes, BlobClient(channel_).Get(id));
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
  std::string staging = path + ".part-XXXXXX";
  if (mkdtemp(staging.data()) == nullptr) return InputError("cannot make a folder beside ", path);
  const absl::Cleanup remover = [&staging] {
    std::error_code ignored;
    std::filesystem::remove_all(staging, ignored);
  };
  TENON_ASSIGN_OR_RETURN(const BlobFolder folder, BlobFolder::Open(staging));
  TENON_RETURN_IF_ERROR(folder.Write(manifest_bytes).status());
  const std::vector<BlobId> ids = BlobsOf(manifest);
  for (size_t i = 0; i < ids.size(); ++i) {
    TellProgress("download", i, ids.size());
    TENON_RETURN_IF_ERROR(Persist([&] { return BlobClient(channel_).Pull({&ids[i], 1}, folder); }));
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
