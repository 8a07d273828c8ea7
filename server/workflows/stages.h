// The stages of a job, as pure functions of its spec and of what it has so far.

#ifndef TENON_SERVER_WORKFLOWS_STAGES_H_
#define TENON_SERVER_WORKFLOWS_STAGES_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "tenon/v1/job.pb.h"
#include "tenon/v1/runner_service.pb.h"

namespace tenon {

// In their order. A job skips those that it has no use for.
enum class Stage : uint8_t {
  kAccepted,
  kAnalyze,  // A plan or a diff.
  kCompile,
  kCompileSecond,  // The model that a benchmark or a check compares with.
  kCompileReference,
  kCompilePlain,  // The model with no optimisation, for kJudge.
  kRun,
  kJudge,     // A run with the reference and the plain model, which gives a mismatch its verdict.
  kChildren,  // Its Workflow.
  kDone,
};

// What a job's stages have given so far.
struct Products {
  v1::JobResult result;
  // Artifacts, besides that of result.compile.
  std::optional<v1::BlobRef> second;
  std::optional<v1::BlobRef> reference;
  std::optional<v1::BlobRef> plain;
  // A run whose check failed, and is yet to be judged.
  std::optional<v1::Execution> mismatch;
};

// Whether a job of this kind calls its model itself.
bool NeedsRunner(v1::JobKind kind);

// The stage that follows `done`. After a run with a mismatch, that is the compile of what it takes
// to judge it.
Stage StageAfter(Stage done, const v1::JobSpec& spec, const Products& products);

// What a stage compiles, for people. Empty for the job's own model.
std::string_view SubjectOf(Stage stage, const v1::JobSpec& spec);

// The compile of kCompileReference or kCompilePlain, from that of the model itself. The reference
// for the steps of a model with state is that model without it. That for a model with probes is
// the reference of the `second` model, if there is one.
v1::CompileSpec VariantFor(Stage stage, const v1::JobSpec& spec, v1::CompileSpec model,
                           const std::optional<v1::CompileSpec>& second);

// What a runner does in kRun or kJudge.
v1::Task TaskOf(const v1::JobSpec& spec, const Products& products);

// Takes in what a runner found.
void AddExecution(v1::Execution execution, Products& products);

// How a job ends if a stage fails. A comparison that is already made stands, if the error only
// keeps it from being explained.
absl::StatusOr<v1::JobResult> Salvage(const absl::Status& error, const v1::JobSpec& spec,
                                      const Products& products);

}  // namespace tenon

#endif  // TENON_SERVER_WORKFLOWS_STAGES_H_
