// The inputs and outputs of a compiled model.

#ifndef TENON_RUNNER_VM_SIGNATURE_H_
#define TENON_RUNNER_VM_SIGNATURE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/tensor.h"

namespace tenon::runner {

// See tenon.v1.Dimension.
struct Dimension {
  std::string name;
  int64_t least = 0;
  int64_t most = INT64_MAX;
  bool counts_positions = false;
};

// See tenon.v1.Port.
struct Port {
  std::string name;
  TensorType type;
  std::optional<Tensor> bound_value;
  int64_t index_limit = 0;
  uint32_t device = 0;
  std::vector<Dimension> dimensions;  // One for each axis, or none.
  bool is_state = false;
  std::optional<int64_t> growing_axis;  // See tenon.v1.State.
};

// Indices of ports.
struct StatePorts {
  size_t input;
  size_t output;
};

struct Signature {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<StatePorts> states;
};

// `input "ids" is [batch=1, tokens=5]`, for a shape of the port's rank.
std::string DescribeInput(const Port& input, const Shape& shape);

// Whether `value` may be given for this input. The error states both sides and the remedy.
absl::Status CheckInput(const Port& input, const Tensor& value);
// The part of that which needs no element.
absl::Status CheckInputType(const Port& input, const TensorType& type);

// The error for inputs that are not given.
absl::Status MissingInputs(std::span<const Port* const> inputs);

// The type of a state before any call: a cache has no position, and any other is zeros. Its open
// axes take their sizes by name from the inputs, which have `shapes` as far as they are known.
absl::StatusOr<TensorType> TypeOfEmptyState(const Port& state, std::span<const Port> inputs,
                                            std::span<const Shape> shapes);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_SIGNATURE_H_
