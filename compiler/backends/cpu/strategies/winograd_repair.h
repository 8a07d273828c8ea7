// Keeps each output of Winograd's convolution to its own window.
//
// The method mixes all of a tile's inputs, and relies on those outside an output's window to
// cancel. They do so only to within their own rounding. So an input that is far larger than the
// others drowns outputs that never read it, and a NaN, an infinity or an overflow spreads over the
// tile.
//
// A pixel's level is the largest magnitude among its channels, each times that channel's gain. A
// tile's peak is its highest level. There are three steps, and ordinary tiles take only the first:
//
//   screen    compare the peak with a few pixels, of which every window has one
//   examine   compare it with every window and pixel; give a window of zeros a sum of exactly 0
//   redo      compute the tile by the direct sum, if it is uneven or has a sum that is not finite

#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_WINOGRAD_REPAIR_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_WINOGRAD_REPAIR_H_

#include "compiler/backends/epilogue.h"
#include "compiler/loop/stmt.h"
#include "compiler/ops/winograd.h"

namespace tenon::backends {

// A tile is given as its image, row and column.

// Stores in `suspects[slot]` whether the tile has to be examined.
loop::Stmt ScreenTile(const ops::WinogradOperands& operands, const loop::Exprs& tile,
                      const loop::Expr& peak, const loop::Buffer& suspects, const loop::Expr& slot);

// Examines a tile, and stores again those of its outputs that the method gets wrong. `is_finite`
// says whether all of the method's sums were, and `shape` is the result's.
loop::Stmt RepairTile(const ops::WinogradOperands& operands, const loop::Exprs& tile,
                      const loop::Expr& is_finite, const loop::Exprs& shape,
                      const Epilogue& epilogue);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_WINOGRAD_REPAIR_H_
