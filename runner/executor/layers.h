// The error of each layer of a model. See CompileSpec.probing.

#ifndef TENON_RUNNER_EXECUTOR_LAYERS_H_
#define TENON_RUNNER_EXECUTOR_LAYERS_H_

#include <vector>

#include "absl/status/status.h"
#include "runner/vm/model.h"
#include "tenon/v1/job.pb.h"

namespace tenon::runner {

// One call of a model with probes.
struct ProbedCall {
  Signature ports;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
};

// Calls the reference twice, and fills in `layers` and `check.top1`. If the call has none of the
// model's own outputs, it measures only the error that each layer adds.
absl::Status MeasureLayers(const ProbedCall& call, Model& reference, v1::Execution& execution);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_EXECUTOR_LAYERS_H_
