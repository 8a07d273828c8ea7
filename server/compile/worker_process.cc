#include "server/compile/worker_process.h"

#include <csignal>
#include <utility>

#include "absl/time/clock.h"
#include "base/confinement/confinement.h"
#include "base/devices/kinds.h"
#include "base/process/device_lock.h"
#include "base/rpc/error_proto.h"
#include "base/status.h"
#include "compiler/driver/tuning_records.h"

namespace tenon {
namespace {

// A compile runs for this long before it gives way, so that a row of benchmarks cannot starve it.
// A benchmark waits somewhat longer before it lets go of its device.
constexpr absl::Duration kShortestTurn = absl::Milliseconds(500);
constexpr absl::Duration kPollInterval = absl::Milliseconds(10);

}  // namespace

WorkerProcess::WorkerProcess(const WorkerOptions& options, DataFolder data, std::string group)
    : options_(options), data_(std::move(data)), group_(std::move(group)) {}

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerProcess::Start(const WorkerOptions& options,
                                                                    const DataFolder& data,
                                                                    const std::string& group) {
  std::unique_ptr<WorkerProcess> worker(new WorkerProcess(options, data, group));
  const std::string folder = data.PathOf(group);
  TENON_ASSIGN_OR_RETURN(worker->scratch_, Scratch::Create(data.path() + "/workers"));
  worker->folders_ = {folder + kBlobsFolder, folder + kKernelsFolder, worker->scratch_->path()};
  for (const std::string& each : worker->folders_) TENON_RETURN_IF_ERROR(MakePrivateFolder(each));
  worker->identity_ = IdentityOf(worker->folders_);

  ChildProcess::Options child{.name = "the compile worker",
                              .program = kThisProgram,
                              .arguments = {kWorkerCommand},
                              .memory_limit = options.memory_limit};
  std::vector<std::string>& arguments = child.arguments;
  if (options.is_isolated) child.environment = ConfinedEnvironment({"CUDA_"});  // For ptxas.
  if (!options.is_isolated) arguments.emplace_back("--no-isolation");
  if (!group.empty()) arguments.emplace_back("--shares-blobs");
  arguments.insert(arguments.end(), {"--", folder, worker->scratch_->path()});
  TENON_ASSIGN_OR_RETURN(worker->process_, ChildProcess::Start(child));
  return worker;
}

bool WorkerProcess::CanServe(const std::string& group) const {
  return group == group_ && process_->running() && IdentityOf(folders_) == identity_;
}

void WorkerProcess::Kill() { process_->Signal(SIGKILL); }

absl::StatusOr<v1::JobResult> WorkerProcess::Compile(const CompileOrder& order) {
  TENON_RETURN_IF_ERROR(CopySchedules(order.work));
  v1::Progress progress;
  progress.set_stage("start");
  Descriptor turn = TakeTurn(order, progress);
  absl::Time turn_start = absl::Now();
  absl::Time deadline = turn_start + options_.time_limit;
  absl::Status status = process_->Send(order.work, deadline);
  while (status.ok()) {
    const absl::Time now = absl::Now();
    if (now - turn_start >= kShortestTurn && IsBenchmarkWaiting(data_.path(), kCpuKind)) {
      process_->Signal(SIGSTOP);
      turn = Descriptor();
      turn = TakeTurn(order, progress);
      process_->Signal(SIGCONT);
      turn_start = absl::Now();
      deadline += turn_start - now;
    }
    if (now < deadline && !process_->AwaitMessage(absl::Now() + kPollInterval)) continue;
    v1::JobEvent event;
    status = process_->Receive(event, deadline);
    if (!status.ok()) break;
    if (event.has_result()) return event.result();
    if (event.has_error()) return FromProto(event.error());
    progress = event.progress();
    order.progressed(progress);
  }
  return Explain(status, progress.stage());
}

// Each change replaces the group's file, and the worker could not open the new one.
absl::Status WorkerProcess::CopySchedules(const v1::JobSpec& work) {
  if (work.kind() != v1::JOB_KIND_COMPILE || work.compile().tuning().ignores_records())
    return absl::OkStatus();
  const TuningFile file = TuningFile::In(data_.PathOf(group_), data_.path());
  const std::string revision = file.Revision();
  if (revision == revision_) return absl::OkStatus();
  TENON_ASSIGN_OR_RETURN(const v1::TuningRecords records, file.Read());
  TENON_RETURN_IF_ERROR(
      WriteFile(TuningFile::In(scratch_->path()).Source(), records.SerializeAsString()));
  revision_ = revision;
  return absl::OkStatus();
}

Descriptor WorkerProcess::TakeTurn(const CompileOrder& order, const v1::Progress& progress) {
  bool has_waited = false;
  Descriptor turn = LockDevice(data_.path(), kCpuKind, /*alone=*/false, [&] {
    if (!std::exchange(has_waited, true)) order.paused("a benchmark is using the server's cpu");
    return !process_->Wait(absl::Now() + kPollInterval).has_value();
  });
  if (has_waited) order.progressed(progress);
  return turn;
}

absl::Status WorkerProcess::Explain(const absl::Status& death, const std::string& stage) const {
  const std::string where = absl::StrCat(" in the stage \"", stage, "\"");
  if (absl::IsResourceExhausted(death))
    return absl::ResourceExhaustedError(absl::StrCat(death.message(), " (--worker-memory)", where));
  if (!absl::IsDeadlineExceeded(death)) return death;
  return absl::DeadlineExceededError(absl::StrCat("the compile passed the server's limit of ",
                                                  absl::FormatDuration(options_.time_limit),
                                                  " (--compile-timeout)", where));
}

}  // namespace tenon
