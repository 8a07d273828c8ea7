// The loops of a window that keeps channels apart: a depthwise convolution or a pool.

#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_WINDOW_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_WINDOW_H_

#include "compiler/backends/cpu/model.h"
#include "compiler/backends/knobs.h"
#include "compiler/loop/stmt.h"
#include "compiler/tensor/bounds.h"
#include "compiler/tensor/tensor.h"

namespace tenon::backends {

// Computes whole rows of `output`, which is a window operator and its epilogue. Null unless that is
// a small window of this kind, over channels-last images of a known shape.
loop::Stmt BuildChannelWindow(const te::Tensor& output, const te::Region& region,
                              const CpuModel& cpu, Knobs& knobs);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_WINDOW_H_
