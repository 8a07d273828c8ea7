// The product of one row with matrices of weights, as in a step of a decoder. It takes as long as a
// launch or as reading the weights, so its kernel also does the work around it: a norm before, and
// a second product beside it, such as a gate.

#ifndef TENON_COMPILER_BACKENDS_CUDA_KERNELS_ROW_PRODUCT_H_
#define TENON_COMPILER_BACKENDS_CUDA_KERNELS_ROW_PRODUCT_H_

#include <cstdint>
#include <optional>

#include "compiler/backends/kernel.h"
#include "compiler/backends/knobs.h"

namespace tenon::backends {

struct RowProduct {
  // Whether a matrix of [columns, depth] suits it.
  static bool Takes(DType dtype, int64_t depth);

  // Empty unless the kernel has static shapes, and is: reductions of one row to a number each, one
  // or two transposed products of that row's length, and an element-wise function of those.
  static std::optional<RowProduct> Of(const Kernel& kernel);

  loop::Stmt Build(Knobs& knobs) const;

  te::Tensor output;
  te::Tensors statistics;  // The reductions, each after those that it reads.
  te::Tensors products;
  int64_t depth;
  int64_t lanes;  // The weights in 16 bytes.
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CUDA_KERNELS_ROW_PRODUCT_H_
