#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_PIECES_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_PIECES_H_

#include "compiler/backends/cpu/model.h"
#include "compiler/loop/stmt.h"
#include "compiler/tensor/tensor.h"

namespace tenon::backends {

// The loops of a kernel whose rows are a few pieces, as padding or joining leaves them. Within a
// piece no lane branches, so it takes whole vectors. Null for any other kernel.
loop::Stmt BuildRowsInPieces(const te::Tensor& output, const CpuModel& cpu);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_PIECES_H_
