// The loops of a matrix product or a convolution on a GPU.

#ifndef TENON_COMPILER_BACKENDS_GPU_STRATEGIES_CONTRACTION_H_
#define TENON_COMPILER_BACKENDS_GPU_STRATEGIES_CONTRACTION_H_

#include "compiler/backends/contraction.h"
#include "compiler/backends/gpu/model.h"
#include "compiler/backends/knobs.h"
#include "compiler/loop/stmt.h"
#include "compiler/tensor/tensor.h"

namespace tenon::backends {

// Computes `output`, each of whose elements depends on the same element of `contraction`. A
// micro-kernel must have its types. The operands may be padded, and any extent may be open.
loop::Stmt BuildGpuContraction(const Contraction& contraction, const te::Tensor& output,
                               const GpuModel& gpu, Knobs& knobs);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_GPU_STRATEGIES_CONTRACTION_H_
