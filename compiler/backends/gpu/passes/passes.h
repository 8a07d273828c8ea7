// The graph passes of every GPU.

#ifndef TENON_COMPILER_BACKENDS_GPU_PASSES_PASSES_H_
#define TENON_COMPILER_BACKENDS_GPU_PASSES_PASSES_H_

#include "absl/status/statusor.h"
#include "compiler/backends/backend.h"

namespace tenon::backends {

// Makes one product of those that multiply one tensor by constant matrices, as attention's queries,
// keys and values do, if their readers can take a slice at no cost. Their biases are merged too.
absl::StatusOr<graph::Expr> MergeLayers(const graph::Expr& function, OwnsDevice owns);

// After passes::Fuse: joins small kernels that only move data or work element by element, even
// where that repeats work, since their launches take longer.
absl::StatusOr<graph::Expr> JoinSmallKernels(const graph::Expr& function, OwnsDevice owns);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_GPU_PASSES_PASSES_H_
