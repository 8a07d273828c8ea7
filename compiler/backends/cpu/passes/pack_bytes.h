#ifndef TENON_COMPILER_BACKENDS_CPU_PASSES_PACK_BYTES_H_
#define TENON_COMPILER_BACKENDS_CPU_PASSES_PACK_BYTES_H_

#include "compiler/backends/cpu/model.h"
#include "compiler/ops/builder.h"

namespace tenon::backends {

// A matrix product, or a channels-last convolution, of two quantised tensors as a product of their
// bytes. Null if its operands are not such, or if that would not be exact or not pay.
ops::Built PackBytes(const graph::Expr& call, bool has_constant_weights, const CpuModel& cpu);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_PASSES_PACK_BYTES_H_
