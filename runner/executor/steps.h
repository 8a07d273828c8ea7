// Checks and benchmarks of a model with state: a prompt, and then steps.

#ifndef TENON_RUNNER_EXECUTOR_STEPS_H_
#define TENON_RUNNER_EXECUTOR_STEPS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "runner/bench/benchmark.h"
#include "runner/executor/compare.h"
#include "runner/executor/script.h"
#include "runner/vm/model.h"
#include "tenon/v1/job.pb.h"

namespace tenon::runner {

// Compares every output of each call, the state included, with that of `stateless`, which is given
// its own earlier outputs. It stops at the first call that differs.
absl::StatusOr<v1::CheckResult> CheckSteps(Model& model, Model& stateless, const Script& script,
                                           int64_t steps, const Tolerances& tolerances);

absl::StatusOr<v1::BenchResult> TimeSteps(Model& model, const Script& script, int64_t steps,
                                          const Testbed& testbed);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_EXECUTOR_STEPS_H_
