#ifndef TENON_RUNNER_EXECUTOR_INPUT_SIZES_H_
#define TENON_RUNNER_EXECUTOR_INPUT_SIZES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/tensor.h"
#include "runner/vm/signature.h"

namespace tenon::runner {

// See tenon.v1.InputSizes.
struct InputSizes {
  std::map<std::string, int64_t> dimensions;
  std::map<std::string, Shape> shapes;
  bool is_shared = false;          // With a second model, so it may name what this one lacks.
  int64_t most_bytes = INT64_MAX;  // Of all the inputs that it sizes.
};

// The shape of each input: that of its tensor in `given`, or else as far as `sizes` and the other
// inputs decide it. It is an input error if `sizes` contradicts the ports or the tensors.
absl::StatusOr<std::vector<Shape>> ShapesOfInputs(std::span<const Port> inputs,
                                                  std::span<const std::optional<Tensor>> given,
                                                  const InputSizes& sizes);

// The error for an input that is to be generated, and whose `shape` is still open. It names the
// flags that would close it.
absl::Status CannotGenerate(const Port& input, const Shape& shape);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_EXECUTOR_INPUT_SIZES_H_
