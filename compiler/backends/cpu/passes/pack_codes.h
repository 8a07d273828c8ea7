#ifndef TENON_COMPILER_BACKENDS_CPU_PASSES_PACK_CODES_H_
#define TENON_COMPILER_BACKENDS_CPU_PASSES_PACK_CODES_H_

#include "compiler/backends/micro_kernel.h"
#include "compiler/ops/builder.h"

namespace tenon::backends {

// A product of float32 by a constant matrix of quantised weights, as one that keeps those in their
// own bits. Null if the call is no such product.
ops::Built PackCodes(const graph::Expr& call, const MicroKernel& kernel);

// A tensor of float32 as the float16 or bfloat16 that it was widened from, if it was.
ops::Built AsStored(const graph::Expr& tensor);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_PASSES_PACK_CODES_H_
