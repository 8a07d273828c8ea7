#ifndef TENON_COMPILER_ONNX_SWEEP_H_
#define TENON_COMPILER_ONNX_SWEEP_H_

#include <cstdint>
#include <vector>

#include "compiler/onnx/node.h"

namespace tenon::onnx_import {

// How a window moves along one axis.
struct Sweep {
  int64_t reach() const { return (size - 1) * dilation + 1; }
  // With `rounds_up`, the last window may overhang the padding, but must start before that.
  Extent Count(bool rounds_up = false) const;
  // For each tap and each place of the window: where it reads, which may be in the padding.
  Value Positions(Composer& composer, const Extent& count) const {
    return composer.Ramp(size).Widen(1) * Real(dilation) +
           (composer.Ramp(count) * Real(stride) - before);
  }

  bool has_open_padding() const { return before.is_open() || after.is_open(); }

  Extent extent;
  int64_t size;
  int64_t stride;
  int64_t dilation;
  Extent before;
  Extent after;
};

using Sweeps = std::vector<Sweep>;

// From a node's strides, dilations and pads.
absl::StatusOr<Sweeps> StatedSweeps(Node& node, const Extents& extents, const Ints& sizes);

// From its auto_pad too, over the axes of `x` after the first two. The window must fit.
absl::StatusOr<Sweeps> SweepsOver(Node& node, const Value& x, const Ints& sizes);

// "NOTSET", "VALID", "SAME_UPPER" or "SAME_LOWER".
std::string AutoPad(Node& node);

inline Extents SpatialShape(const Value& x) {
  return {x.shape().begin() + std::min<int64_t>(x.rank(), 2), x.shape().end()};
}

// The same of a weight, whose window must be known at compile time.
Ints WindowOf(const Value& weight);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_SWEEP_H_
