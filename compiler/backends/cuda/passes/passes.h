// The graph passes of the CUDA back end.

#ifndef TENON_COMPILER_BACKENDS_CUDA_PASSES_PASSES_H_
#define TENON_COMPILER_BACKENDS_CUDA_PASSES_PASSES_H_

#include "absl/status/statusor.h"
#include "compiler/backends/backend.h"

namespace tenon::backends {

// Lays out the constant matrix that a single row is multiplied by as a RowProduct reads it.
absl::StatusOr<graph::Expr> TransposeRowWeights(const graph::Expr& function, OwnsDevice owns);

// Pads the operands of each large product of 16-bit floats with zeros, where their rows would not
// otherwise start at multiples of 16 bytes.
absl::StatusOr<graph::Expr> AlignRows(const graph::Expr& function, OwnsDevice owns);

// After passes::Fuse: joins the kernels that can be one RowProduct.
absl::StatusOr<graph::Expr> JoinRowProducts(const graph::Expr& function, OwnsDevice owns);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CUDA_PASSES_PASSES_H_
