// Tensor types with open extents, and the shapes that a running program gives them.

#ifndef TENON_RUNNER_VM_OPEN_TYPE_H_
#define TENON_RUNNER_VM_OPEN_TYPE_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "base/tensor.h"

namespace tenon::runner {

// Whether `type` has the dtype and the rank of `open`, and each of its extents that is not open.
bool Admits(const TensorType& open, const TensorType& type);

// Whether a tensor of this type may stand where `declared` does, at a kernel or in a signature. An
// open type must admit it. Any other asks only for its dtype and its number of elements.
bool Suits(const TensorType& declared, const TensorType& type);

// The type that has this shape. An input error unless it is valid and `open` admits it.
absl::StatusOr<TensorType> WithShape(const TensorType& open, Shape shape);

// Likewise for the elements of `source` in a new shape, of which one extent may be -1.
absl::StatusOr<TensorType> Reshaped(const TensorType& source, const TensorType& open, Shape shape);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_OPEN_TYPE_H_
