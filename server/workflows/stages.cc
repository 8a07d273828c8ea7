#include "server/workflows/stages.h"

#include <utility>

#include "base/rpc/error_proto.h"
#include "base/status.h"
#include "server/workflows/workflow.h"

namespace tenon {
namespace {

// See BenchSettings.skips_check.
constexpr double kMostCheckedFlops = 10e9;

bool TakesSteps(const v1::JobSpec& spec) {
  return !spec.compile().state().empty() && spec.check().expected().empty();
}

bool ComparesWithReference(const v1::JobSpec& spec, const v1::JobResult& result) {
  if (!spec.check().expected().empty()) return false;
  if (spec.kind() != v1::JOB_KIND_BENCH) return spec.kind() == v1::JOB_KIND_CHECK;
  return !spec.bench().skips_check() && result.has_compile() &&
         (TakesSteps(spec) || result.compile().flops() <= kMostCheckedFlops);
}

bool IsNeeded(Stage stage, const v1::JobSpec& spec, const Products& products) {
  const v1::JobKind kind = spec.kind();
  const bool has_mismatch = products.mismatch.has_value();
  switch (stage) {
    case Stage::kAnalyze:
      return kind == v1::JOB_KIND_PLAN || kind == v1::JOB_KIND_DIFF;
    case Stage::kCompile:
      return spec.has_compile() && (kind == v1::JOB_KIND_COMPILE || NeedsRunner(kind));
    case Stage::kCompileSecond:
      return kind == v1::JOB_KIND_BENCH && (spec.has_against() || spec.has_against_artifact());
    case Stage::kCompileReference:
      return !products.reference && (has_mismatch || ComparesWithReference(spec, products.result));
    case Stage::kCompilePlain:
    case Stage::kJudge:
      return has_mismatch;
    case Stage::kRun:
      return NeedsRunner(kind) && !has_mismatch;
    case Stage::kChildren:
      return HasWorkflow(spec, products.result);
    case Stage::kAccepted:
    case Stage::kDone:
      return true;
  }
}

}  // namespace

bool NeedsRunner(v1::JobKind kind) {
  return kind == v1::JOB_KIND_RUN || kind == v1::JOB_KIND_CHECK || kind == v1::JOB_KIND_BENCH ||
         kind == v1::JOB_KIND_SESSION;
}

Stage StageAfter(Stage done, const v1::JobSpec& spec, const Products& products) {
  const auto next = [](Stage stage) { return static_cast<Stage>(static_cast<int>(stage) + 1); };
  Stage stage = done == Stage::kRun && products.mismatch ? Stage::kCompileReference : next(done);
  while (!IsNeeded(stage, spec, products)) stage = next(stage);
  return stage;
}

std::string_view SubjectOf(Stage stage, const v1::JobSpec& spec) {
  if (stage == Stage::kCompileReference && TakesSteps(spec)) return "the model without state";
  if (stage == Stage::kCompileSecond) return "the second model";
  if (stage == Stage::kCompileReference) return "the float64 reference";
  return stage == Stage::kCompilePlain ? "the unoptimised model" : "";
}

v1::CompileSpec VariantFor(Stage stage, const v1::JobSpec& spec, v1::CompileSpec model) {
  model.clear_emit();
  model.clear_tuning();
  model.clear_state();
  if (TakesSteps(spec)) return model;
  model.set_reference(stage == Stage::kCompileReference);
  model.set_optimize_through(stage == Stage::kCompileReference ? "" : "none");
  return model;
}

v1::Task TaskOf(const v1::JobSpec& spec, const Products& products) {
  v1::Task task;
  task.set_kind(spec.kind());
  *task.mutable_artifact() =
      spec.has_artifact() ? spec.artifact() : products.result.compile().artifact();
  if (products.second) *task.mutable_against() = *products.second;
  if (products.reference) *task.mutable_reference() = *products.reference;
  if (products.plain) *task.mutable_plain() = *products.plain;
  task.set_generates_inputs(spec.generates_inputs());
  *task.mutable_inputs() = spec.inputs();
  task.set_seed(spec.seed());
  if (spec.has_sizes()) *task.mutable_sizes() = spec.sizes();
  task.set_threads(spec.threads());
  if (spec.has_steps()) *task.mutable_steps() = spec.steps();
  *task.mutable_check() = spec.check();
  *task.mutable_bench() = spec.bench();
  return task;
}

void AddExecution(v1::Execution execution, Products& products) {
  const bool needs_verdict = execution.has_check() && !execution.check().passed() &&
                             !execution.check().has_step() && products.result.has_compile() &&
                             !products.mismatch;
  if (needs_verdict) {
    products.mismatch = std::move(execution);
    return;
  }
  products.mismatch.reset();
  *products.result.mutable_execution() = std::move(execution);
}

absl::StatusOr<v1::JobResult> Salvage(const absl::Status& error, const Products& products) {
  v1::JobResult result = products.result;
  if (result.has_execution()) {  // Only the search for a divergence comes after that.
    result.set_no_divergence(ToProto(error).message());
    return result;
  }
  if (!products.mismatch) return error;
  // A model that has no reference, or one that is too large, still has its mismatch.
  if (!IsInputFault(error) && !absl::IsResourceExhausted(error))
    return Annotate(error, "cannot judge the check's mismatch");
  *result.mutable_execution() = *products.mismatch;
  return result;
}

}  // namespace tenon
