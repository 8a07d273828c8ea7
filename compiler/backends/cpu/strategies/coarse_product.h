#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_COARSE_PRODUCT_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_COARSE_PRODUCT_H_

#include "compiler/backends/cpu/model.h"
#include "compiler/backends/kernel.h"

namespace tenon::backends {

// Its columns are the width of the panels.
RegisterTile CoarseTile(const CpuModel& cpu);

// The loops of a call of ops::kCoarseProduct, and of the epilogue from it to `output`.
loop::Stmt BuildCoarseProduct(const Kernel::Step& product, const te::Tensor& output,
                              const CpuModel& cpu);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_COARSE_PRODUCT_H_
