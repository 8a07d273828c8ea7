// The loops of Winograd's convolution. ops/winograd.h has the method.

#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_WINOGRAD_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_WINOGRAD_H_

#include "compiler/backends/cpu/model.h"
#include "compiler/backends/knobs.h"
#include "compiler/loop/stmt.h"
#include "compiler/ops/winograd.h"
#include "compiler/tensor/tensor.h"

namespace tenon::backends {

// Computes `output`, each of whose elements depends on the same element of `convolution`. No extent
// may be open.
loop::Stmt BuildWinograd(const ops::WinogradOperands& operands, const te::Tensor& convolution,
                         const te::Tensor& output, const CpuModel& cpu, Knobs& knobs);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_WINOGRAD_H_
