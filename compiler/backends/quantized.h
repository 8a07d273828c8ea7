#ifndef TENON_COMPILER_BACKENDS_QUANTIZED_H_
#define TENON_COMPILER_BACKENDS_QUANTIZED_H_

#include <optional>

#include "compiler/graph/expr.h"

namespace tenon::backends {

// A tensor that is computed from 8-bit integers as  (bytes - zero) * scale,  however its axes were
// moved afterwards. `zero` and `scale` are scalars, or have the rank of `bytes` and broadcast to
// it.
struct Quantized {
  // `tensor` is of int32, and then has no scale, or of float32.
  static std::optional<Quantized> Of(const graph::Expr& tensor);

  // Whether the zero point or the scale may differ along an axis.
  bool VariesAlong(int64_t axis) const;

  graph::Expr ScaleOrOne() const;

  graph::Expr bytes;
  graph::Expr zero;   // Of int32, and within the range of the bytes.
  graph::Expr scale;  // Null for 1.
};

// Whether it is a literal with only zeros in it.
bool IsZero(const graph::Expr& tensor);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_QUANTIZED_H_
