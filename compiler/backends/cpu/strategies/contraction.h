// The loops of a matrix product or a convolution with packed weights.

#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_CONTRACTION_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_CONTRACTION_H_

#include "compiler/loop/stmt.h"
#include "compiler/backends/knobs.h"
#include "compiler/backends/cpu/model.h"
#include "compiler/tensor/bounds.h"
#include "compiler/tensor/tensor.h"

namespace tenon::strategies {

// Computes whole rows of `output`, each of whose elements depends on the same element of
// `contraction`.
//
// `contraction` must be a sum of `left * right`, both loads of placeholders, where only the right
// depends on the last axis, and is packed in panels of the CPU's tile width. Nothing else about the
// operator is assumed: the axes that the right side ignores are the rows of a matrix product, and
// those that it uses are its batches. So one micro-kernel serves them all. Only the rows may be
// open.
loop::Stmt BuildContraction(const te::Tensor& contraction, const te::Tensor& output,
                            const te::Region& region, const CpuModel& cpu, Knobs& knobs);

}  // namespace tenon::strategies

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_CONTRACTION_H_
