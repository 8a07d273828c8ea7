#include "server/compile/worker.h"

#include <string_view>
#include <utility>

#include "absl/time/clock.h"
#include "base/confinement/confinement.h"
#include "base/home/data_folder.h"
#include "base/process/message_socket.h"
#include "base/rpc/error_proto.h"
#include "base/status.h"
#include "base/system/cores.h"
#include "compiler/driver/compile.h"
#include "tenon/v1/compile.pb.h"
#include "tenon/v1/job.pb.h"

namespace tenon {
namespace {

// Each report becomes a stored event, and a model may have thousands of kernels.
constexpr absl::Duration kStepReportInterval = absl::Milliseconds(100);

absl::StatusOr<v1::JobResult> Do(const v1::JobSpec& work, const CompileEnvironment& environment) {
  v1::JobResult result;
  if (work.kind() == v1::JOB_KIND_PLAN) {
    environment.progress("plan", 0, 0);
    TENON_ASSIGN_OR_RETURN(*result.mutable_plan(),
                           Plan(work.compile(), work.plan(), environment.blobs));
  } else if (work.kind() == v1::JOB_KIND_DIFF) {
    environment.progress("diff", 0, 0);
    TENON_ASSIGN_OR_RETURN(*result.mutable_diff(),
                           Diff(work.compile(), work.against(), environment.blobs));
  } else {
    TENON_ASSIGN_OR_RETURN(*result.mutable_compile(), Compile(work.compile(), environment));
  }
  return result;
}

v1::JobEvent DoAndReport(const v1::JobSpec& work, CompileEnvironment environment,
                         MessageSocket& parent) {
  v1::JobEvent event;
  absl::Time next_step_report;
  environment.progress = [&](std::string_view stage, int done, int total) {
    v1::Progress& progress = *event.mutable_progress();
    if (stage == progress.stage() && done < total && absl::Now() < next_step_report) return;
    next_step_report = absl::Now() + kStepReportInterval;
    progress.set_stage(stage);
    progress.set_done(done);
    progress.set_total(total);
    parent.Send(event).IgnoreError();  // Sending the outcome will fail too.
  };

  absl::StatusOr<v1::JobResult> result = Do(work, environment);
  if (result.ok()) {
    *event.mutable_result() = *std::move(result);
  } else {
    *event.mutable_error() = ToProto(result.status());
  }
  return event;
}

// It parses clients' files, so a fault in it must not give them the server's rights.
absl::Status Isolate(const WorkerSettings& settings) {
  std::vector<std::string> software = ExternalFolders();
  for (const std::string& program : ExternalPrograms())
    std::ranges::move(PackageFoldersOf(program), std::back_inserter(software));
  return Confine({.files = {{settings.folder + kBlobsFolder, FileAccess::kWrite},
                            {settings.folder + kKernelsFolder, FileAccess::kWrite}},
                  .software = software,
                  .scratch = settings.scratch,
                  .starts_programs = !ExternalPrograms().empty(),
                  .overrides_permissions = !settings.shares_blobs});
}

}  // namespace

absl::Status ServeCompiles(const WorkerSettings& settings) {
  TENON_ASSIGN_OR_RETURN(const BlobFolder blobs, BlobFolder::Open(settings.folder + kBlobsFolder));
  if (settings.is_isolated) {
    TENON_RETURN_IF_ERROR(
        Annotate(Isolate(settings), "cannot isolate the compile worker (see --no-isolation)"));
  }
  const CompileEnvironment environment{.blobs = blobs,
                                       .kernel_cache = settings.folder + kKernelsFolder,
                                       .tuning = TuningFile::In(settings.scratch),
                                       .threads = UsableCores()};

  MessageSocket parent = MessageSocket::ToParent();
  while (true) {
    v1::JobSpec work;
    const absl::Status received = parent.Receive(work);
    if (!received.ok()) return absl::IsUnavailable(received) ? absl::OkStatus() : received;
    TENON_RETURN_IF_ERROR(parent.Send(DoAndReport(work, environment, parent)));
  }
}

}  // namespace tenon
