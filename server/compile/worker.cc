#include "server/compile/worker.h"

#include <string_view>
#include <utility>

#include "absl/time/clock.h"
#include "base/cores.h"
#include "base/file.h"
#include "base/home/home.h"
#include "base/process/device_lock.h"
#include "base/process/message_socket.h"
#include "base/rpc/error_proto.h"
#include "base/status.h"
#include "compiler/compile.h"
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

// A compile would disturb a benchmark on this machine's processor.
Descriptor AwaitQuiet(const std::string& data_folder, MessageSocket& parent) {
  v1::JobEvent event;
  return LockDevice(data_folder, "cpu", /*alone=*/false, [&] {
    if (!event.has_progress()) {
      event.mutable_progress()->set_stage("waiting for a benchmark to end");
      parent.Send(event).IgnoreError();
    }
    absl::SleepFor(absl::Milliseconds(5));
    return true;
  });
}

}  // namespace

absl::Status ServeCompiles(const std::string& data_folder) {
  const std::string kernel_cache = data_folder + kKernelsFolder;
  TENON_ASSIGN_OR_RETURN(const BlobFolder blobs, BlobFolder::Open(data_folder + kBlobsFolder));
  TENON_RETURN_IF_ERROR(MakeFolders(kernel_cache));
  const CompileEnvironment environment{.blobs = blobs,
                                       .kernel_cache = kernel_cache,
                                       .tuning = TuningFile::In(data_folder),
                                       .threads = UsableCores()};

  MessageSocket parent = MessageSocket::ToParent();
  while (true) {
    v1::JobSpec work;
    const absl::Status received = parent.Receive(work);
    if (!received.ok()) return absl::IsUnavailable(received) ? absl::OkStatus() : received;
    const Descriptor lock = AwaitQuiet(data_folder, parent);
    TENON_RETURN_IF_ERROR(parent.Send(DoAndReport(work, environment, parent)));
  }
}

}  // namespace tenon
