// The loops of a matrix product or a convolution with packed weights.

#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_CONTRACTION_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_CONTRACTION_H_

#include "compiler/backends/contraction.h"
#include "compiler/backends/cpu/model.h"
#include "compiler/backends/knobs.h"
#include "compiler/loop/stmt.h"
#include "compiler/tensor/bounds.h"
#include "compiler/tensor/tensor.h"

namespace tenon::backends {

// Where a contraction stands in its kernel.
struct ContractionSetting {
  bool is_in_task = false;  // If so, it has one thread.
  bool is_output_cached = false;
  // If not null, a register tile that starts at this row of the region, or later, is left out.
  loop::Expr live_rows;
};

// Computes whole rows of `output`, each of whose elements depends on the same element of
// `contraction`.
//
// A micro-kernel must have its types, once weights of few bits are decoded. The right operand is in
// panels no wider than that micro-kernel's. Any padding of the left is in memory too, and the same
// for a whole segment. The depth has at most two axes, and one of bytes is not open.
loop::Stmt BuildContraction(const Contraction& contraction, const te::Tensor& output,
                            const te::Region& region, const CpuModel& cpu, Knobs& knobs,
                            const ContractionSetting& setting = {});

// The same for all of `output`. A matrix product with an open number of rows also gets code for
// just one, as in a decoder's step.
loop::Stmt BuildWholeContraction(const Contraction& contraction, const te::Tensor& output,
                                 const CpuModel& cpu, Knobs& knobs);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_CONTRACTION_H_
