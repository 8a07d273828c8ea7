#ifndef TENON_COMPILER_BACKENDS_PACK_GROUPS_H_
#define TENON_COMPILER_BACKENDS_PACK_GROUPS_H_

#include <cstdint>

#include "compiler/backends/micro_kernel.h"
#include "compiler/ops/builder.h"

namespace tenon::backends {

// Whether a matrix product or a channels-last convolution has a matrix of known size in it. A
// depthwise convolution has none.
bool HasKnownMatrix(const graph::Expr& call);

// Gives the sums of such a call for other operands, by a micro-kernel that takes its products in
// groups: see ops/panels.h.
class GroupPacker {
 public:
  // `offset` is added to the left operand.
  GroupPacker(const graph::Expr& call, const MicroKernel& kernel, int64_t offset = 0);

  // The left operand, with the padding of a convolution.
  ops::Built Padded(const ops::Built& left, const ops::Built& padding) const;

  // `right` may have fewer columns than the call's own.
  ops::Built Multiply(const ops::Built& padded, const ops::Built& right) const;

 private:
  ops::Built Panels(const ops::Built& matrices, int64_t run) const;
  int64_t GroupFor(int64_t run) const;

  graph::Expr call_;
  ops::Builder build_;
  MicroKernel kernel_;
  int64_t offset_;
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_PACK_GROUPS_H_
