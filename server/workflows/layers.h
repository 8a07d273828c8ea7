// Measures the error along a model.
//
//   measure   For each data set, check the model with a probe after each kernel, and add up.
//   refine    Check the worst layers with a probe after each of their nodes, to name the worst
//   node.

#ifndef TENON_SERVER_WORKFLOWS_LAYERS_H_
#define TENON_SERVER_WORKFLOWS_LAYERS_H_

#include <memory>

#include "server/workflows/workflow.h"

namespace tenon {

// It ends with `result` and its layers.
std::unique_ptr<Workflow> MakeLayerMeasurement(v1::JobSpec check, const v1::JobResult& result,
                                               const v1::Manifest& manifest);

}  // namespace tenon

#endif  // TENON_SERVER_WORKFLOWS_LAYERS_H_
