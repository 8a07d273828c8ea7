#ifndef TENON_COMPILER_OPS_EXTENTS_H_
#define TENON_COMPILER_OPS_EXTENTS_H_

// Extents as arguments of operators.
//
// The extent n travels as an empty tensor of the type uint8[0, n]. So a result's shape always
// follows from its arguments' shapes, and a kernel gets n as it gets any other open extent. The
// operator "extent" computes one from the shapes of other tensors, the built-in "vm.read_extent"
// takes one from data, and the operators "dyn.*" use them.

#include "compiler/graph/expr.h"
#include "compiler/graph/op.h"

namespace tenon::ops {

inline graph::Type TypeOfExtent(const graph::Extent& extent) {
  return graph::Type::Of(kUInt8, {0, extent});
}

// The extent that an argument gives.
absl::StatusOr<te::Expr> ExtentIn(const graph::SymbolicType& argument);

}  // namespace tenon::ops

#endif  // TENON_COMPILER_OPS_EXTENTS_H_
