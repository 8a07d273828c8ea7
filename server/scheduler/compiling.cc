// The scheduler's steps from a job's acceptance to its artifact.

#include <optional>

#include "base/blobs/fingerprint.h"
#include "base/devices/kinds.h"
#include "base/status.h"
#include "compiler/target/target_map.h"
#include "server/held_blobs.h"
#include "server/scheduler/scheduler.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon {
namespace {

v1::JobSpec WorkOf(v1::JobKind kind, v1::CompileSpec spec) {
  v1::JobSpec work;
  work.set_kind(kind);
  *work.mutable_compile() = std::move(spec);
  return work;
}

v1::CompileResult ResultOf(const v1::BlobRef& artifact) {
  v1::CompileResult result;
  *result.mutable_artifact() = artifact;
  return result;
}

}  // namespace

void Scheduler::Analyze(LiveJob& job) {
  v1::JobSpec work = WorkOf(job.spec.kind(), job.NextCompile());
  *work.mutable_plan() = job.spec.plan();
  *work.mutable_against() = job.spec.against();
  Order(job, std::move(work), [this](LiveJob& live, const v1::JobResult& result) {
    v1::JobEvent event = EventIn(v1::JOB_STATE_DONE);
    *event.mutable_result() = result;
    End(live, std::move(event));
  });
}

void Scheduler::ResolveTarget(LiveJob& job) {
  const Slot* gpu = job.plan.gpu_kind.empty()
                        ? nullptr
                        : fleet_.Match(job.spec.runner(), GpuFor(job.spec, job.plan.gpu_kind));
  const Slot* slot = gpu == nullptr && job.plan.bare_target
                         ? fleet_.Match(job.spec.runner(), job.plan.requirement)
                         : gpu;
  if (job.plan.bare_target && slot == nullptr) {
    if (NeedsRunner(job.spec.kind()))
      return job.plan.has_accelerator && !job.passed_trial ? CompileOnTrial(job) : Wait(job);
    Note(job, "no matching runner is attached, so the target llvm means x86-64-v3");
  }
  const std::string_view default_architecture = DefaultArchitecture(job.plan.gpu_kind);
  if (std::exchange(job.plan.bare_gpu, false) && gpu == nullptr) {
    Note(job, absl::StrCat("no matching GPU is attached, so the target ", job.plan.gpu_kind,
                           " means ", default_architecture));
  }
  SetUnmatchedSince(job, absl::InfiniteFuture());

  v1::CompileSpec spec = job.NextCompile();
  const v1::Device host = slot == nullptr ? v1::Device() : slot->Host();
  absl::StatusOr<v1::TargetMap> targets =
      ResolveTargetMap(spec.targets(), slot == nullptr ? nullptr : &host,
                       gpu != nullptr && !default_architecture.empty() ? gpu->device : nullptr);
  if (!targets.ok()) return Fail(job, targets.status());
  *spec.mutable_targets() = *std::move(targets);
  Stamp(job, spec);
  job.plan.compile = spec;
  job.plan.bare_target = false;
  Compile(job, std::move(spec));
}

// Only the compiler knows whether the plan uses a device that it has no code generator for. No
// runner could help with that, so the job should not wait for one to find out.
void Scheduler::CompileOnTrial(LiveJob& job) {
  Order(job, WorkOf(v1::JOB_KIND_COMPILE, job.NextCompile()),
        [this](LiveJob& live, const v1::JobResult& /*result*/) {
          live.passed_trial = true;
          Advance(live);
        });
}

void Scheduler::CompileAgainst(LiveJob& job) {
  if (!job.plan.against) return OnCompiled(job, ResultOf(job.spec.against_artifact()));
  v1::CompileSpec& spec = *job.plan.against;
  if (spec.targets().targets().empty() ||
      Fingerprint(spec.targets()) == Fingerprint(job.spec.compile().targets())) {
    const absl::StatusOr<v1::Manifest> first = ReadArtifact(job.artifact(), *job.plan.blobs);
    if (!first.ok()) return Fail(job, first.status());
    *spec.mutable_targets() = first->targets();
  }
  Stamp(job, spec);
  Compile(job, spec);
}

// So that the artifact cache gives nothing from before the last tuning.
void Scheduler::Stamp(const LiveJob& job, v1::CompileSpec& spec) const {
  if (spec.tuning().ignores_records()) return;
  if (const std::string revision = options_.tuning_revision(job.record.group()); !revision.empty())
    spec.mutable_tuning()->set_revision(revision);
}

void Scheduler::Compile(LiveJob& job, v1::CompileSpec spec) {
  if (const std::optional<v1::CompileResult> cached =
          cache_.Find(spec, job.record.group(), *job.plan.blobs)) {
    return OnCompiled(job, *cached);
  }
  Order(job, WorkOf(v1::JOB_KIND_COMPILE, std::move(spec)),
        [this](LiveJob& live, const v1::JobResult& result) {
          cache_.Keep(live.NextCompile(), live.record.group(), result.compile());
          OnCompiled(live, result.compile());
        });
}

void Scheduler::OnCompiled(LiveJob& job, const v1::CompileResult& result) {
  if (!job.needs_compile() && !job.needs_against()) {
    (job.needs_reference() ? job.reference : job.plain) = result.artifact();
    return Advance(job);
  }

  absl::StatusOr<v1::DeviceRequirement> requirement =
      RequirementOfArtifact(result.artifact(), job.spec, *job.plan.blobs);
  if (requirement.ok() && !job.needs_compile())
    requirement = BothOf(job.plan.requirement, *requirement);
  if (!requirement.ok()) return Fail(job, Annotate(requirement.status(), job.Subject()));
  job.plan.requirement = *std::move(requirement);
  if (!job.needs_compile()) {
    job.against = result.artifact();
    return Advance(job);
  }
  job.compiled = result;
  v1::JobEvent event;
  *event.mutable_compiled() = result;
  Record(job, std::move(event));
  Advance(job);
}

void Scheduler::Order(LiveJob& job, v1::JobSpec work,
                      std::function<void(LiveJob&, const v1::JobResult&)> done) {
  if (!job.record.waiting().empty()) Record(job, EventIn(v1::JOB_STATE_QUEUED));

  // The job may have ended by the time the queue calls back.
  const auto with_job = [this, id = job.record.id(),
                         position = job.position](absl::FunctionRef<void(LiveJob&)> action) {
    const std::lock_guard lock(mutex_);
    if (LiveJob* live = FindJob(id); live != nullptr && live->position == position) action(*live);
  };
  job.has_order = true;
  compiles_->Add({
      .job = job.record.id(),
      .work = std::move(work),
      .priority = job.spec.priority(),
      .submitter = job.record.submitter(),
      .group = job.record.group(),
      .started =
          [this, with_job] {
            with_job([&](LiveJob& live) { Record(live, EventIn(v1::JOB_STATE_COMPILING)); });
          },
      .progressed =
          [this, with_job](v1::Progress progress) {
            with_job([&](LiveJob& live) {
              if (!live.Subject().empty())
                progress.set_stage(absl::StrCat(live.Subject(), ": ", progress.stage()));
              Report(live, progress);
            });
          },
      .paused =
          [this, with_job](const std::string& reason) {
            with_job([&](LiveJob& live) { ReportPause(live, reason); });
          },
      .finished =
          [this, with_job, done = std::move(done)](const absl::StatusOr<v1::JobResult>& result) {
            with_job([&](LiveJob& live) {
              live.has_order = false;
              if (result.ok()) return done(live, *result);
              if (absl::IsAborted(result.status())) return Retry(live, result.status());
              Fail(live, Annotate(result.status(), live.Subject()));
            });
          },
  });
}

}  // namespace tenon
