// A matrix product or a convolution of 16-bit floats on sm_90a.

#ifndef TENON_COMPILER_BACKENDS_CUDA_KERNELS_HOPPER_PRODUCT_H_
#define TENON_COMPILER_BACKENDS_CUDA_KERNELS_HOPPER_PRODUCT_H_

#include "compiler/backends/kernel.h"
#include "compiler/backends/knobs.h"

namespace tenon::backends {

// Null unless the kernel is such a product of static shapes, whose operands the copy engine can
// read.
loop::Stmt BuildHopperProduct(const Kernel& kernel, Knobs& knobs);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CUDA_KERNELS_HOPPER_PRODUCT_H_
