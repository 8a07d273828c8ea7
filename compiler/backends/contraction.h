// The one description of a matrix product or a convolution, from which every back end builds loops:
//
//   result[axes] = the sum, over the depth, of  left[f(axes, depth)] * right[g(axes, depth)]
//
// The index maps f and g are the indices of two loads. They hold whatever the operator does to find
// an element: broadcasting, a window's strides, a transpose, or packing. So a convolution is a
// matrix product whose windows are never stored.

#ifndef TENON_COMPILER_BACKENDS_CONTRACTION_H_
#define TENON_COMPILER_BACKENDS_CONTRACTION_H_

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/backends/micro_kernel.h"
#include "compiler/tensor/tensor.h"

namespace tenon::backends {

// Several axes, counted as one in row-major order.
struct AxisGroup {
  loop::Expr count() const { return Product(extents); }
  // `expr`, with these axes at one position of that count.
  loop::Expr At(const loop::Expr& expr, const loop::Expr& position) const;

  loop::Exprs variables;
  loop::Exprs extents;
};

struct Contraction {
  struct Operand {
    loop::Expr load;                       // Of a placeholder, in the operand's own dtype.
    loop::Expr inside = loop::Bool(true);  // Where this is false, the operand is padding, and 0.
    loop::Expr decoded;  // If the load holds codes: the weight that its element stands for.
    int64_t offset = 0;  // Added to a byte, to give it the other sign: see ops/panels.h.
  };

  // An axis of the result, and which index maps have it. One that only the left has counts rows,
  // one that only the right has counts columns, and one that both have counts separate products.
  struct Axis {
    loop::Expr variable;
    bool in_left;
    bool in_right;
  };

  // Empty unless `tensor` is a sum of one or more such products, and its last axis is not in the
  // left operand. That rules out a grouped convolution, unless its groups have an axis of their
  // own.
  static std::optional<Contraction> Recognize(const te::Tensor& tensor);

  // The axes that `is_chosen` takes, in order, with their extents in `shape`: that of the result,
  // or of a region of it.
  AxisGroup Group(const loop::Exprs& shape, absl::FunctionRef<bool(const Axis&)> is_chosen) const;

  te::Tensor result;
  ContractionTypes types;
  Operand left;
  Operand right;
  std::vector<Axis> axes;
  AxisGroup depth;
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CONTRACTION_H_
