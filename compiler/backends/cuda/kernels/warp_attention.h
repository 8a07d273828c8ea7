// Attention on sm_80 and later. Any extent may be open, but for the depth and the columns.

#ifndef TENON_COMPILER_BACKENDS_CUDA_KERNELS_WARP_ATTENTION_H_
#define TENON_COMPILER_BACKENDS_CUDA_KERNELS_WARP_ATTENTION_H_

#include "compiler/backends/attention.h"
#include "compiler/backends/gpu/model.h"

namespace tenon::backends {

// Whether its tiles fit a block, and one kernel is faster than three.
bool SuitsWarps(const Attention& attention, const GpuModel& gpu);

loop::Stmt BuildWarpAttention(const Attention& attention);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CUDA_KERNELS_WARP_ATTENTION_H_
