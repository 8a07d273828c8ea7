#ifndef TENON_SERVER_SCHEDULER_LIVE_JOB_H_
#define TENON_SERVER_SCHEDULER_LIVE_JOB_H_

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "base/formats/tensor_proto.h"
#include "server/blobs/blob_set.h"
#include "server/scheduler/admission.h"
#include "server/scheduler/fleet.h"

namespace tenon {

inline v1::JobEvent EventIn(v1::JobState state) {
  v1::JobEvent event;
  event.set_state(state);
  return event;
}

// A job that this server holds, and that has not ended.
struct LiveJob {
  v1::Job record;
  v1::JobSpec spec;
  uint64_t position = 0;  // Older jobs have lower ones, and are served first.
  int64_t spec_bytes = 0;
  JobPlan plan;

  bool passed_trial = false;
  std::optional<v1::CompileResult> compiled;
  std::optional<v1::BlobRef> against;  // A benchmark's second model.
  std::optional<v1::BlobRef> reference;
  // A check that found a mismatch runs again, with the reference and the plain model, to judge it.
  std::optional<v1::Execution> doubted;
  std::optional<v1::BlobRef> plain;
  bool has_order = false;  // With the compile queue.
  Slot* slot = nullptr;    // While it holds a lease.

  int failed_attempts = 0;
  std::set<std::string> faulty_runners;  // Those that have blamed themselves for failing it.
  std::string stage;                     // The last that the compiler or the runner reported.
  absl::Time unmatched_since = absl::InfiniteFuture();
  absl::Time due = absl::InfiniteFuture();  // When it fails, unless something happens first.

  bool is_benchmark() const { return spec.kind() == v1::JOB_KIND_BENCH; }

  bool needs_compile() const { return plan.compile && !compiled; }

  bool needs_against() const {
    return is_benchmark() && (spec.has_against() || spec.has_against_artifact()) && !against;
  }

  bool needs_reference() const {
    constexpr double kMostCheckedFlops = 10e9;  // See BenchSettings.skips_check.
    const bool checks =
        spec.kind() == v1::JOB_KIND_CHECK || (is_benchmark() && !spec.bench().skips_check() &&
                                              compiled && compiled->flops() <= kMostCheckedFlops);
    return ((checks && spec.check().expected().empty()) || doubted) && !reference;
  }

  bool needs_plain() const { return doubted && !plain; }

  absl::Duration timeout() const {
    if (spec.timeout_ms() == 0) return absl::InfiniteDuration();
    return absl::Milliseconds(static_cast<double>(spec.timeout_ms()));
  }

  absl::Time deadline() const { return absl::FromUnixMillis(record.submit_time_ms()) + timeout(); }

  bool waits_for_any_runner() const { return spec.detached() || spec.timeout_ms() != 0; }

  // Completes "while ...".
  std::string Activity() const {
    const std::string detail = stage.empty() ? "" : absl::StrCat(" (", stage, ")");
    if (!record.waiting().empty()) return absl::StrCat("waiting: ", record.waiting());
    if (slot != nullptr) return absl::StrCat("running on ", record.runner(), detail);
    if (record.state() == v1::JOB_STATE_COMPILING) return absl::StrCat("compiling", detail);
    return "waiting for a compile worker";
  }

  const v1::BlobRef& artifact() const { return compiled ? compiled->artifact() : spec.artifact(); }

  // What is compiled next, unless that is the job's own model.
  std::string_view Subject() const {
    if (needs_compile()) return "";
    if (needs_against()) return "the second model";
    return needs_reference() ? "the float64 reference" : "the unoptimised model";
  }

  v1::CompileSpec NextCompile() const {
    if (!needs_compile() && needs_against() && plan.against) return *plan.against;
    v1::CompileSpec next = plan.compile.value_or(v1::CompileSpec());
    if (compiled) {
      next.set_reference(needs_reference());
      next.set_optimize_through(needs_reference() ? "" : "none");
      next.clear_emit();
      next.clear_tuning();
    }
    return next;
  }

  void AddBlobsTo(BlobSet& set) const {
    set.Add(spec);
    if (compiled) set.Add(*compiled);
    for (const std::optional<v1::BlobRef>& other : {reference, against, plain}) {
      if (other) set.artifacts.push_back(FromProto(*other));
    }
  }

  v1::Task ToTask() const {
    v1::Task task;
    task.set_kind(spec.kind());
    task.set_group(record.group());
    *task.mutable_artifact() = artifact();
    if (against) *task.mutable_against() = *against;
    if (reference) *task.mutable_reference() = *reference;
    if (plain) *task.mutable_plain() = *plain;
    task.set_generates_inputs(spec.generates_inputs());
    *task.mutable_inputs() = spec.inputs();
    task.set_seed(spec.seed());
    task.set_threads(spec.threads());
    *task.mutable_check() = spec.check();
    *task.mutable_bench() = spec.bench();
    return task;
  }

  v1::JobEvent Done() const {
    v1::JobEvent event = EventIn(v1::JOB_STATE_DONE);
    v1::JobResult& result = *event.mutable_result();
    if (compiled) *result.mutable_compile() = *compiled;
    return event;
  }

  v1::JobEvent Done(v1::Execution execution) const {
    v1::JobEvent event = Done();
    *event.mutable_result()->mutable_execution() = std::move(execution);
    return event;
  }
};

}  // namespace tenon

#endif  // TENON_SERVER_SCHEDULER_LIVE_JOB_H_
