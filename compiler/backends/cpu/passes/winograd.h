// When a convolution should go by Winograd's method, and what that makes of its weights.

#ifndef TENON_COMPILER_BACKENDS_CPU_PASSES_WINOGRAD_H_
#define TENON_COMPILER_BACKENDS_CPU_PASSES_WINOGRAD_H_

#include <cstdint>

#include "compiler/ops/builder.h"
#include "compiler/backends/cpu/model.h"

namespace tenon::passes {

// The side of the tiles with which an nn.conv2d of these operands is fastest. It is 0 if the method
// does not apply, or does not pay.
int64_t WinogradSide(const TensorType& nhwc, const Shape& hwio, const graph::Attributes& attributes,
                     const CpuModel& cpu);

// The panels of a matrix for each point, from those of a matrix for each tap.
ops::Built WinogradWeights(const ops::Builder& build, const graph::Expr& panels, int64_t side);

// See ops::WinogradOperands::gains. `panels` are those of a matrix for each tap.
ops::Built WinogradGains(const ops::Builder& build, const graph::Expr& panels);

}  // namespace tenon::passes

#endif  // TENON_COMPILER_BACKENDS_CPU_PASSES_WINOGRAD_H_
