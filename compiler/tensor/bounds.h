// Bounds inference: which part of a tensor a statement reads.

#ifndef TENON_COMPILER_TENSOR_BOUNDS_H_
#define TENON_COMPILER_TENSOR_BOUNDS_H_

#include <optional>

#include "compiler/loop/stmt.h"

namespace tenon::te {

// A box of elements. Where it follows an outer loop, it may reach past the tensor's edge.
struct Region {
  loop::Exprs start;
  loop::Exprs extents;
};

// A box that holds every element of `buffer` that `statement` loads, in terms of the variables that
// are bound outside it. An axis that cannot be followed is taken whole. Empty if there is no load.
std::optional<Region> RegionRead(const loop::Stmt& statement, const loop::Buffer& buffer);

}  // namespace tenon::te

#endif  // TENON_COMPILER_TENSOR_BOUNDS_H_
