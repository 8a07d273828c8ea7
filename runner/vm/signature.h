// The inputs and outputs of a compiled model.

#ifndef TENON_RUNNER_VM_SIGNATURE_H_
#define TENON_RUNNER_VM_SIGNATURE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/tensor.h"

namespace tenon::runner {

// See tenon.v1.Dimension.
struct Dimension {
  std::string name;
  int64_t least = 0;
  int64_t most = INT64_MAX;
};

// See tenon.v1.Port.
struct Port {
  std::string name;
  TensorType type;
  std::optional<Tensor> bound_value;
  int64_t index_limit = 0;
  uint32_t device = 0;
  std::vector<Dimension> dimensions;  // One for each axis, or none.
};

struct Signature {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

// `input "ids" is [batch=1, tokens=5]`, for a shape of the port's rank.
std::string DescribeInput(const Port& input, const Shape& shape);

// Whether `value` may be given for this input. The error states both sides and the remedy.
absl::Status CheckInput(const Port& input, const Tensor& value);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_SIGNATURE_H_
