// Attention of 16-bit floats on sm_90a.

#ifndef TENON_COMPILER_BACKENDS_CUDA_KERNELS_HOPPER_ATTENTION_H_
#define TENON_COMPILER_BACKENDS_CUDA_KERNELS_HOPPER_ATTENTION_H_

#include "compiler/backends/attention.h"
#include "compiler/backends/knobs.h"

namespace tenon::backends {

// Null unless the shapes are static, and the copy engine can read the operands. The attention must
// suit BuildWarpAttention.
loop::Stmt BuildHopperAttention(const Attention& attention, Knobs& knobs);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CUDA_KERNELS_HOPPER_ATTENTION_H_
