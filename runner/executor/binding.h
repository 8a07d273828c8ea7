#ifndef TENON_RUNNER_EXECUTOR_BINDING_H_
#define TENON_RUNNER_EXECUTOR_BINDING_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/tensor.h"
#include "runner/executor/input_sizes.h"
#include "runner/vm/signature.h"

namespace tenon::runner {

// The tensor given for each port, if any. Named tensors go to their ports, and the others, in
// order, to the ports that are left. `noun` is what errors call a port: "input" or "output".
absl::StatusOr<std::vector<std::optional<Tensor>>> MatchToPorts(std::span<const Port> ports,
                                                                std::vector<NamedTensor> tensors,
                                                                std::string_view noun);

// A tensor for each input. One that is not given is generated if there is a seed and `sizes` or the
// other inputs decide its shape, and is otherwise an error, unless the model was compiled for a
// single value of it. A state that is not given is empty. Types are not checked.
absl::StatusOr<std::vector<Tensor>> BindInputs(std::span<const Port> inputs,
                                               std::vector<NamedTensor> given,
                                               std::optional<uint64_t> seed,
                                               const InputSizes& sizes = {});

}  // namespace tenon::runner

#endif  // TENON_RUNNER_EXECUTOR_BINDING_H_
