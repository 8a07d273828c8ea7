// The choice of a convolution's algorithm: the direct sum, or Winograd's method.

#ifndef TENON_COMPILER_BACKENDS_CPU_PASSES_WINOGRAD_H_
#define TENON_COMPILER_BACKENDS_CPU_PASSES_WINOGRAD_H_

#include <cstdint>

#include "compiler/backends/cpu/model.h"
#include "compiler/ops/builder.h"

namespace tenon::backends {

// The side of the tiles with which a channels-last convolution is fastest. It is 0 if the method
// does not apply, or does not pay. The direct sum would add `group` products at a time.
int64_t WinogradSide(const graph::Expr& convolution, const CpuModel& cpu, int64_t group);

// The convolution by that method. `panels` hold its weights as a matrix for each tap.
ops::Built ConvolveByWinograd(const graph::Expr& convolution, const graph::Expr& panels,
                              int64_t side, const CpuModel& cpu);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_PASSES_WINOGRAD_H_
