// Finds where a model that failed its check first goes wrong.
//
//   locate    Check the nodes of every kernel as parts. The first wrong part is the divergence.
//   isolate   Check that part alone: with no transposes around it, or else with its layouts.
//   shrink    If asked to, drop one node after another for as long as the rest is still wrong.
//   blame     Check the part with more and more optimisations, until it is wrong.
//   export    If it was shrunk, write it as graph text.

#ifndef TENON_SERVER_WORKFLOWS_DIVERGENCE_H_
#define TENON_SERVER_WORKFLOWS_DIVERGENCE_H_

#include <memory>

#include "server/workflows/workflow.h"

namespace tenon {

// Whether a job with this result goes on to the search.
bool SeeksDivergence(const v1::JobSpec& spec, const v1::JobResult& result);

// It ends with `result` and a first divergence, or with the reason why it has none.
std::unique_ptr<Workflow> MakeDivergenceSearch(v1::JobSpec check, const v1::JobResult& result,
                                               const v1::Manifest& manifest);

}  // namespace tenon

#endif  // TENON_SERVER_WORKFLOWS_DIVERGENCE_H_
