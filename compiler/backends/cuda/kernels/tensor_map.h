// How the copy engine of sm_90 brings the tiles of a 16-bit operand to shared memory.
//
// A copy fills a panel: lines of 64 adjacent elements, in the swizzle of 128 bytes, with zeros for
// whatever lies outside the tensor. A line is a row of a matrix, or a pixel of an image.

#ifndef TENON_COMPILER_BACKENDS_CUDA_KERNELS_TENSOR_MAP_H_
#define TENON_COMPILER_BACKENDS_CUDA_KERNELS_TENSOR_MAP_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/backends/contraction.h"
#include "compiler/graph/attributes.h"
#include "compiler/loop/simplify.h"

namespace tenon::backends {

inline constexpr int64_t kPanelWidth = 64;

// As v1::GpuTensorMap. A kernel holds one as a primitive, whose value is the map's address.
struct TensorMap {
  static constexpr char kPrimitive[] = "tensor_map";

  static TensorMap Of(const loop::Expr& primitive);
  loop::Expr ToExpr() const;

  loop::Buffer buffer;
  graph::Ints extents;
  graph::Ints strides;
  graph::Ints box;
  graph::Ints steps;
  graph::Ints lower_corner;
  graph::Ints upper_corner;
};

// The distinct such primitives in a launch, in the order of its parameters.
loop::Exprs TensorMapsIn(const loop::Stmt& body);

// Where a copy goes, and the barrier that counts its bytes.
struct PanelTarget {
  loop::Expr address;
  loop::Expr barrier;
  bool is_for_pair = false;  // Whether it goes to the same places in both blocks of a cluster.
};

// An operand that is a stack of matrices, each at some offset.
class MatrixSource {
 public:
  // Empty unless `load` runs densely along `across` and evenly along `down`, and is aligned.
  // `ranges` knows all of its variables. The others choose the matrix.
  static std::optional<MatrixSource> Of(const loop::Expr& load, const AxisGroup& across,
                                        const AxisGroup& down, const loop::Simplifier& ranges);

  // The number of the matrix, over those other variables.
  const loop::Expr& matrix() const { return matrix_; }

  loop::Expr Map(int64_t lines) const;
  loop::Stmt Copy(const PanelTarget& target, int64_t lines, const loop::Expr& matrix,
                  const loop::Expr& line, const loop::Expr& column) const;
  // Brings what that would copy to the second-level cache.
  loop::Stmt Prefetch(int64_t lines, const loop::Expr& matrix, const loop::Expr& line,
                      const loop::Expr& column) const;

 private:
  TensorMap map_;
  loop::Expr matrix_;
};

// The windows of channels-last images, as a matrix for each tap with a line for each output pixel.
// Where a row of the window is a short run in memory, that whole row is one tap.
class WindowSource {
 public:
  // `window` has the height, the width and the channels; `pixels` the result's first three axes.
  static std::optional<WindowSource> Of(const loop::Buffer& images, const AxisGroup& pixels,
                                        const AxisGroup& window,
                                        const graph::Attributes& convolution);

  // How many of the window's axes count taps. The others run along a line.
  int64_t tap_axes() const { return tap_axes_; }

  loop::Expr Map(int64_t lines) const;
  loop::Stmt Copy(const PanelTarget& target, int64_t lines, const loop::Expr& tap,
                  const loop::Expr& pixel, const loop::Expr& column) const;

 private:
  TensorMap map_;
  loop::Exprs pixel_extents_;
  int64_t tap_axes_ = 2;
  int64_t taps_across_ = 1;
  graph::Ints dilation_;
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CUDA_KERNELS_TENSOR_MAP_H_
