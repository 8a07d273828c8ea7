// The graph passes of every GPU.

#ifndef TENON_COMPILER_BACKENDS_GPU_PASSES_PASSES_H_
#define TENON_COMPILER_BACKENDS_GPU_PASSES_PASSES_H_

#include "absl/status/statusor.h"
#include "compiler/backends/backend.h"

namespace tenon::backends {

// Makes one product of those that multiply one tensor by constant matrices, as attention's queries,
// keys and values do, if their readers can take a slice at no cost. Their biases are merged too.
absl::StatusOr<graph::Expr> MergeProducts(const graph::Expr& function, OwnsDevice owns);

// Pads the operands of a large product of 16-bit floats with zeros, where their rows would not
// otherwise start at multiples of 16 bytes. Anything else is returned as it is.
absl::StatusOr<graph::Expr> AlignRows(const graph::Expr& call);

// After passes::Fuse: joins small kernels that only move data or work element by element, even
// where that repeats work, since their launches take longer.
absl::StatusOr<graph::Expr> JoinSmallKernels(const graph::Expr& function, OwnsDevice owns);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_GPU_PASSES_PASSES_H_
