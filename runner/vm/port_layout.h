// How a program holds the tensors of its ports: as codes, if the dtype is only for storage, and a
// growing cache with that axis first.

#ifndef TENON_RUNNER_VM_PORT_LAYOUT_H_
#define TENON_RUNNER_VM_PORT_LAYOUT_H_

#include "base/tensor.h"
#include "runner/vm/signature.h"
#include "runner/vm/value.h"

namespace tenon::runner {

// From a type that the port takes or gives, to the program's; and back.
TensorType HeldType(const Port& port, TensorType type);
TensorType ShownType(const Port& port, const TensorType& held);
// HeldType, for a type that passes CheckInputType. It allocates nothing if that is the port's own.
SharedType SharedHeldType(const Port& input, const TensorType& type);

// Whether the two have their elements in different orders.
inline bool IsReordered(const Port& port) { return port.growing_axis.value_or(0) > 0; }

// For a port that is reordered. Both results have the port's own dtype and shape.
Tensor ToHeldOrder(const Port& port, const Tensor& shown);
Tensor ToShownOrder(const Port& port, const Tensor& held);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_PORT_LAYOUT_H_
