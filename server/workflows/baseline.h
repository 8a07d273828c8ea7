// Says whether a model has become slower than its baseline.
//
// Two nights' times on a shared host differ by more than most slowdowns, so the baseline's artifact
// is timed again, in turns with the model's. It is slower only if two such comparisons say so.

#ifndef TENON_SERVER_WORKFLOWS_BASELINE_H_
#define TENON_SERVER_WORKFLOWS_BASELINE_H_

#include <memory>

#include "server/workflows/workflow.h"

namespace tenon {

// Whether a job with this result has a baseline to compare with, or is to be kept as one.
bool InvolvesBaseline(const v1::JobSpec& spec, const v1::JobResult& result);

// It ends with `result`, and with a BaselineResult if the job has a baseline.
std::unique_ptr<Workflow> MakeBaselineComparison(v1::JobSpec bench, const v1::JobResult& result);

}  // namespace tenon

#endif  // TENON_SERVER_WORKFLOWS_BASELINE_H_
