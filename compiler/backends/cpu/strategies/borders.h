#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_BORDERS_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_BORDERS_H_

#include "compiler/backends/cpu/model.h"
#include "compiler/loop/stmt.h"
#include "compiler/tensor/tensor.h"

namespace tenon::backends {

// The loops of a kernel whose rows are plain but for short borders, as padding leaves them. The
// borders take an element at a time, and the rest whole vectors. Null for any other kernel.
loop::Stmt BuildBorderedRows(const te::Tensor& output, const CpuModel& cpu);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_BORDERS_H_
