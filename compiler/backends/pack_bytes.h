#ifndef TENON_COMPILER_BACKENDS_PACK_BYTES_H_
#define TENON_COMPILER_BACKENDS_PACK_BYTES_H_

#include <span>

#include "compiler/backends/micro_kernel.h"
#include "compiler/ops/builder.h"

namespace tenon::backends {

// A matrix product, or a channels-last convolution, of two quantised tensors as a product of their
// bytes. Null if its operands are not such, if `table` has no row for bytes, or if that would not
// be exact or not pay.
ops::Built PackBytes(const graph::Expr& call, bool has_constant_weights,
                     std::span<const MicroKernel> table);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_PACK_BYTES_H_
