// Finds the fewest nodes to keep in float32, with which a check passes.
//
//   try       Check every data set with some nodes kept. At first that is with none.
//   rank      Measure the error of each node, for the order in which to try them.
//   price     Time the model with the nodes that were found, in turns with the model without.

#ifndef TENON_SERVER_WORKFLOWS_KEEP_H_
#define TENON_SERVER_WORKFLOWS_KEEP_H_

#include <memory>

#include "server/workflows/workflow.h"

namespace tenon {

// It ends with `result` and a KeepResult. If it found nodes, the compile and the execution are
// those with them.
std::unique_ptr<Workflow> MakeKeepSearch(v1::JobSpec check, const v1::JobResult& result);

}  // namespace tenon

#endif  // TENON_SERVER_WORKFLOWS_KEEP_H_
