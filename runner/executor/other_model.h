// Two models of one function, whose ports may differ in name, order and precision.

#ifndef TENON_RUNNER_EXECUTOR_OTHER_MODEL_H_
#define TENON_RUNNER_EXECUTOR_OTHER_MODEL_H_

#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "runner/vm/signature.h"
#include "tenon/v1/job.pb.h"

namespace tenon::runner {

// For each of `own`: the position of the port of that name among `others`. If the two are as many,
// the rest are paired in order.
std::vector<std::optional<size_t>> PairPorts(std::span<const Port> own,
                                             std::span<const Port> others);

// The model's inputs, for the other's ports.
absl::StatusOr<std::vector<Tensor>> InputsOfOther(std::span<const Port> own,
                                                  const std::vector<Tensor>& inputs,
                                                  std::span<const Port> others);

// The other's outputs, for those of the model's ports that have a pair. Floats become float64.
absl::StatusOr<std::vector<NamedTensor>> ExpectedFromOther(std::span<const Port> own,
                                                           std::span<const Port> others,
                                                           std::vector<Tensor> outputs);

// Adds to `check.top1`, if the output could be logits.
void AddTopAgreement(const std::string& name, const Tensor& found, const Tensor& expected,
                     v1::CheckResult& check);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_EXECUTOR_OTHER_MODEL_H_
