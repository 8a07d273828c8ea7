// How a matrix product is shared among a GPU's blocks and threads.

#ifndef TENON_COMPILER_BACKENDS_GPU_STRATEGIES_TILING_H_
#define TENON_COMPILER_BACKENDS_GPU_STRATEGIES_TILING_H_

#include <cstdint>

#include "base/tensor.h"
#include "compiler/backends/gpu/model.h"
#include "compiler/backends/knobs.h"

namespace tenon::backends {

struct GpuProductShape {
  ContractionTypes types;
  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool is_open;  // If so, some of the extents above are estimates.
  // How each operand lies in memory, and so in its tiles.
  bool left_runs_along_depth;
  bool right_runs_along_depth;
};

struct GpuTiling {
  bool uses_tensor_cores() const { return !kernel.instruction.empty(); }
  int64_t threads() const { return owner_rows * owner_columns * (uses_tensor_cores() ? 32 : 1); }
  // An operand's tile in shared memory, which lies as the operand does. A warp reads several of its
  // lines at once for the tensor cores, so those are padded to start in different banks.
  Shape SharedShape(int64_t size, bool runs_along_depth) const;

  // What a block takes at each step.
  int64_t rows;
  int64_t columns;
  int64_t depth;
  // The grid of owners that share the block's sums: warps with tensor cores, and otherwise threads.
  int64_t owner_rows;
  int64_t owner_columns;

  MicroKernel kernel;
  int64_t stages = 2;  // Of the pipeline.
  int64_t splits = 1;  // The blocks that share the depth of one tile.
};

GpuTiling ChooseTiling(const GpuProductShape& shape, const GpuModel& gpu, Knobs& knobs);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_GPU_STRATEGIES_TILING_H_
