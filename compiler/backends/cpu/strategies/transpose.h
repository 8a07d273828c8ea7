#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_TRANSPOSE_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_TRANSPOSE_H_

#include "compiler/backends/cpu/model.h"
#include "compiler/loop/stmt.h"
#include "compiler/tensor/tensor.h"

namespace tenon::backends {

// The loops of a kernel that reads one tensor across its rows, and otherwise works on elements.
// Null for any other.
loop::Stmt BuildTranspose(const te::Tensor& output, const CpuModel& cpu);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_TRANSPOSE_H_
