// What a mismatch means. See OutputCheck.Verdict.
//
// The result, and any expected values, are each held against the reference. Their errors are
// rounding only if both of these hold:
//
// - They are explained. Plain arithmetic errs as much, or the reference moves as much when its
//   inputs are nudged.
// - They are small beside the signal, and have no gain or offset. A model that rounds away its own
//   signal explains any error, and that shows nothing.

#ifndef TENON_RUNNER_EXECUTOR_VERDICT_H_
#define TENON_RUNNER_EXECUTOR_VERDICT_H_

#include "absl/functional/function_ref.h"
#include "base/tensor.h"
#include "runner/executor/compare.h"
#include "runner/executor/nudge.h"

namespace tenon::runner {

// One output, by each way of computing it.
struct Witnesses {
  const Tensor& found;
  const Tensor* expected;  // Null if the reference stands for it.
  const Tensor& reference;
  const Tensor& plain;
  // The reference's for nudged inputs, or null if that call fails. The first of each is slow.
  absl::FunctionRef<const Tensor*(Nudge)> neighbour;
};

// Gives a check that has failed its verdict, by which it may pass after all.
void Judge(const Witnesses& output, const Tolerances& tolerances, v1::OutputCheck& check);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_EXECUTOR_VERDICT_H_
