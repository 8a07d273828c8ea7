#ifndef TENON_COMPILER_OPS_RESHAPING_H_
#define TENON_COMPILER_OPS_RESHAPING_H_

#include "compiler/graph/op.h"

namespace tenon::ops {

// The elements of the first argument, in the result's shape.
te::Tensor ComputeReshape(const graph::ComputeQuery& query);

}  // namespace tenon::ops

#endif  // TENON_COMPILER_OPS_RESHAPING_H_
