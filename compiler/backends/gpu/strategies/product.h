// The loops of a matrix product or a convolution on a GPU.

#ifndef TENON_COMPILER_BACKENDS_GPU_STRATEGIES_PRODUCT_H_
#define TENON_COMPILER_BACKENDS_GPU_STRATEGIES_PRODUCT_H_

#include "compiler/backends/gpu/model.h"
#include "compiler/loop/stmt.h"
#include "compiler/backends/knobs.h"
#include "compiler/tensor/tensor.h"

namespace tenon::strategies {

// Computes `output`, each of whose elements depends on the same element of `product`.
//
// Null unless `product` is a sum of `left * right`, both loads that may be padded with zeros, where
// only the right depends on the last axis. The axes that only the left uses are the rows of a
// matrix product, those that only the right uses its columns, and the others its batches. So a
// convolution is one too, and its windows are never stored.
loop::Stmt BuildGpuProduct(const te::Tensor& product, const te::Tensor& output,
                           const loop::GpuModel& gpu, Knobs& knobs);

}  // namespace tenon::strategies

#endif  // TENON_COMPILER_BACKENDS_GPU_STRATEGIES_PRODUCT_H_
