#include "runner/daemon/task_runner.h"

#include <unistd.h>

#include <csignal>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "base/formats/manifest.h"
#include "base/pause.h"
#include "base/process/device_lock.h"
#include "base/rpc/error_proto.h"
#include "base/status.h"
#include "base/tensor_proto.h"
#include "tenon/v1/artifact.pb.h"
#include "tenon/v1/runner_service.pb.h"

namespace tenon::runner {
namespace {

constexpr absl::Duration kProgressInterval = absl::Milliseconds(200);
constexpr std::chrono::milliseconds kLockInterval(2);

// The server takes messages of up to 4 MiB, and ends the session of a runner that sends more.
constexpr size_t kMaxResultBytes = (4 << 20) - 1024;

absl::Status Stopped() { return absl::CancelledError("the task was stopped"); }

// A server that shuts down cancels its calls, which is no reason to fail the job.
absl::Status AsFarmFault(const absl::Status& status) {
  return absl::IsCancelled(status) ? absl::UnavailableError(status.message()) : status;
}

void AppendBlobs(const google::protobuf::RepeatedPtrField<v1::NamedTensor>& tensors,
                 std::vector<BlobId>& blobs) {
  for (const v1::NamedTensor& named : tensors) {
    if (named.tensor().has_blob()) blobs.push_back(FromProto(named.tensor().blob()));
  }
}

}  // namespace

TaskRunner::TaskRunner(ExecutorOptions options, std::string data_folder, SoundBlobs& blobs,
                       BlobClient server, std::string device)
    : options_(std::move(options)),
      data_folder_(std::move(data_folder)),
      blobs_(blobs),
      server_(std::move(server)),
      device_(std::move(device)) {}

absl::Status TaskRunner::StartExecutor() {
  // The models that it keeps may have been loaded from a blob that has gone bad.
  const int64_t discards = blobs_.discarded_count();
  if (std::exchange(discards_seen_, discards) == discards && executor_ != nullptr &&
      executor_->running())
    return absl::OkStatus();
  executor_.reset();
  TENON_ASSIGN_OR_RETURN(scratch_, Scratch::Create(data_folder_ + "/executors"));
  std::vector<std::string> arguments = {kExecutorCommand};
  if (!options_.is_isolated) arguments.emplace_back("--no-isolation");
  for (const std::string& path : options_.readable) arguments.push_back("--allow-read=" + path);
  arguments.insert(arguments.end(), {"--", blobs_.folder().path(), scratch_->path(), device_});
  TENON_ASSIGN_OR_RETURN(executor_, ChildProcess::Start({.name = "the executor",
                                                         .program = kThisProgram,
                                                         .arguments = std::move(arguments),
                                                         .memory_limit = options_.memory_limit}));
  return absl::OkStatus();
}

absl::StatusOr<v1::Execution> TaskRunner::Run(const v1::Task& task, const std::stop_token& stop,
                                              ProgressListener on_progress) {
  TENON_RETURN_IF_ERROR(
      Annotate(AsFarmFault(Fetch(task, stop, on_progress)), "cannot fetch the job's blobs"));
  TENON_RETURN_IF_ERROR(StartExecutor());
  absl::StatusOr<v1::Execution> execution = Execute(task, stop, on_progress);
  if (stop.stop_requested()) {
    executor_.reset();  // It may have answered just before it was killed.
    return Stopped();
  }
  // A fault on a GPU spoils its context for as long as the process lasts.
  if (absl::IsInternal(execution.status())) executor_.reset();
  if (!execution.ok()) return execution;
  if (const size_t size = execution->ByteSizeLong(); size > kMaxResultBytes) {
    return Unsupported("the job's report has ", size, " bytes; the limit is ", kMaxResultBytes);
  }
  TENON_RETURN_IF_ERROR(
      Annotate(AsFarmFault(UploadOutputs(*execution)), "cannot upload the job's outputs"));
  return execution;
}

absl::Status TaskRunner::Fetch(const v1::Task& task, const std::stop_token& stop,
                               ProgressListener on_progress) {
  std::vector<BlobId> artifacts = {FromProto(task.artifact())};
  if (task.has_reference()) artifacts.push_back(FromProto(task.reference()));
  if (task.has_against()) artifacts.push_back(FromProto(task.against()));
  if (task.has_plain()) artifacts.push_back(FromProto(task.plain()));

  std::vector<BlobId> missing;
  for (const BlobId& artifact : artifacts) {
    TENON_RETURN_IF_ERROR(Pull(artifact));
    TENON_ASSIGN_OR_RETURN(const MappedFile file, blobs_.folder().Read(artifact));
    TENON_ASSIGN_OR_RETURN(const v1::Manifest manifest, ParseManifest(file.bytes()));
    for (BlobId& blob : BlobsOf(manifest)) missing.push_back(std::move(blob));
  }
  AppendBlobs(task.inputs(), missing);
  AppendBlobs(task.check().expected(), missing);
  std::erase_if(missing, [this](const BlobId& blob) { return blobs_.Holds(blob); });

  v1::Progress progress;
  progress.set_stage("fetch");
  progress.set_total(missing.size());
  absl::Time last_report = absl::InfinitePast();
  for (const BlobId& blob : missing) {
    if (stop.stop_requested()) return Stopped();
    if (absl::Now() - last_report >= kProgressInterval) {
      on_progress(progress);
      last_report = absl::Now();
    }
    TENON_RETURN_IF_ERROR(Pull(blob));
    progress.set_done(progress.done() + 1);
  }
  return absl::OkStatus();
}

absl::Status TaskRunner::Pull(const BlobId& blob) {
  if (blobs_.Holds(blob)) return absl::OkStatus();
  TENON_RETURN_IF_ERROR(server_.Pull({&blob, 1}, blobs_.folder()));
  blobs_.Trust(blob);
  return absl::OkStatus();
}

Descriptor TaskRunner::AwaitDevice(const v1::Task& task, const std::stop_token& stop,
                                   ProgressListener on_progress) {
  // The emulator, and perhaps OpenCL, compute on the processor.
  const std::string hardware = device_.starts_with("cuda:") ? device_ : "cpu";
  v1::Progress progress;
  return LockDevice(data_folder_, hardware, /*alone=*/task.kind() == v1::JOB_KIND_BENCH, [&] {
    if (progress.stage().empty()) {
      progress.set_stage("waiting for other work on " + hardware);
      on_progress(progress);
    }
    return Pause(kLockInterval, stop);
  });
}

absl::StatusOr<v1::Execution> TaskRunner::Execute(const v1::Task& task, const std::stop_token& stop,
                                                  ProgressListener on_progress) {
  const Descriptor lock = AwaitDevice(task, stop, on_progress);
  const std::stop_callback killer(stop, [this] { executor_->Signal(SIGKILL); });
  const absl::Time deadline = absl::Now() + options_.time_limit;
  TENON_RETURN_IF_ERROR(ExplainDeath(executor_->Send(task, deadline)));
  while (true) {
    v1::RunnerMessage message;
    TENON_RETURN_IF_ERROR(ExplainDeath(executor_->Receive(message, deadline)));
    if (message.has_progress()) {
      on_progress(message.progress().progress());
    } else if (message.outcome().has_execution()) {
      return std::move(*message.mutable_outcome()->mutable_execution());
    } else {
      return FromProto(message.outcome().error());
    }
  }
}

absl::Status TaskRunner::ExplainDeath(const absl::Status& status) {
  if (absl::IsDeadlineExceeded(status)) {
    return absl::DeadlineExceededError(absl::StrCat("the executor passed its limit of ",
                                                    absl::FormatDuration(options_.time_limit),
                                                    " (--executor-timeout)"));
  }
  if (absl::IsResourceExhausted(status))
    return absl::ResourceExhaustedError(absl::StrCat(status.message(), " (--executor-memory)"));
  const int signal = absl::IsAborted(status) ? executor_->Wait().value_or(ProcessExit()).signal : 0;
  return signal == SIGKILL || signal == SIGTERM ? absl::UnavailableError(status.message()) : status;
}

absl::Status TaskRunner::UploadOutputs(const v1::Execution& execution) {
  std::vector<BlobId> outputs;
  AppendBlobs(execution.outputs(), outputs);
  AppendBlobs(execution.inputs(), outputs);
  if (outputs.empty()) return absl::OkStatus();
  TENON_ASSIGN_OR_RETURN(const BlobFolder outbox, BlobFolder::Open(scratch_->path()));
  absl::Status status = server_.Push(outputs, outbox);
  for (const BlobId& output : outputs) {
    if (outbox.Contains(output)) unlink(outbox.PathOf(output.digest).c_str());
  }
  return status;
}

}  // namespace tenon::runner
