#include "runner/vm/port_layout.h"

#include <algorithm>
#include <cstring>

#include "base/coded/types.h"

namespace tenon::runner {
namespace {

// Transposes the elements as a matrix with this many rows, of runs from after `axis`.
Tensor Transposed(const Tensor& tensor, int64_t axis, int64_t rows) {
  Tensor result(tensor.type());
  if (tensor.element_count() == 0) return result;
  const Shape& shape = tensor.shape();
  const int64_t run =
      ElementCount({shape.begin() + axis + 1, shape.end()}) * tensor.dtype().bytes();
  const int64_t columns = std::ssize(tensor.bytes()) / (rows * run);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(result.mutable_data() + (column * rows + row) * run,
                  tensor.bytes().data() + (row * columns + column) * run, run);
    }
  }
  return result;
}

}  // namespace

TensorType HeldType(const Port& port, TensorType type) {
  const auto first = type.shape.begin();
  if (port.growing_axis)
    std::rotate(first, first + *port.growing_axis, first + *port.growing_axis + 1);
  return TypeOfCodes(type);
}

SharedType SharedHeldType(const Port& input, const TensorType& type) {
  const bool is_own = !IsOpen(input.type) && !input.type.dtype.is_coded() && !IsReordered(input);
  return is_own ? SharedType::Fixed(input.type) : SharedType::Computed(HeldType(input, type));
}

TensorType ShownType(const Port& port, const TensorType& held) {
  // A type with no open extent may be held in any shape.
  if (!IsOpen(port.type)) return port.type;
  TensorType type{port.type.dtype, held.shape};
  const auto first = type.shape.begin();
  if (port.growing_axis) std::rotate(first, first + 1, first + *port.growing_axis + 1);
  return type;
}

Tensor ToHeldOrder(const Port& port, const Tensor& shown) {
  const Shape& shape = shown.shape();
  const int64_t axis = *port.growing_axis;
  return Transposed(shown, axis, ElementCount({shape.begin(), shape.begin() + axis}));
}

Tensor ToShownOrder(const Port& port, const Tensor& held) {
  return Transposed(held, *port.growing_axis, held.shape()[*port.growing_axis]);
}

}  // namespace tenon::runner
