#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_INTERLEAVE_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_INTERLEAVE_H_

#include "compiler/backends/cpu/model.h"
#include "compiler/loop/stmt.h"
#include "compiler/tensor/tensor.h"

namespace tenon::backends {

// The loops of a kernel that makes pixels of a few planes, as a network's first does with the
// colours of an image. It may work on the elements, and then pad them. Null for any other.
loop::Stmt BuildInterleave(const te::Tensor& output, const CpuModel& cpu);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_INTERLEAVE_H_
