#ifndef TENON_COMPILER_STRATEGIES_CPU_REGION_H_
#define TENON_COMPILER_STRATEGIES_CPU_REGION_H_

#include "compiler/tensor/tensor.h"

namespace tenon::strategies {

// The part of a tensor that some loops compute.
struct Region {
  static Region Whole(const te::Tensor& tensor) {
    return {loop::Exprs(tensor->shape.size(), 0), tensor->shape};
  }

  loop::Exprs first;
  loop::Exprs extents;
};

}  // namespace tenon::strategies

#endif  // TENON_COMPILER_STRATEGIES_CPU_REGION_H_
