// How a matrix product on sm_90a is shared among blocks and warpgroups.

#ifndef TENON_COMPILER_BACKENDS_CUDA_KERNELS_HOPPER_TILING_H_
#define TENON_COMPILER_BACKENDS_CUDA_KERNELS_HOPPER_TILING_H_

#include <cstdint>

#include "compiler/backends/knobs.h"

namespace tenon::backends {

struct HopperProductShape {
  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t steps;  // Through the depth, of up to 64 each.
};

struct HopperTiling {
  int64_t rows;
  int64_t columns;
  int64_t groups;    // The warpgroups that share the rows.
  int64_t resident;  // The blocks that fit on a multiprocessor.
  int64_t stages = 2;
  int64_t splits = 1;      // The blocks of a cluster that share the depth of one tile.
  bool is_paired = false;  // Whether two blocks, one above the other, share their right tiles.
  // The steps for which a block prefetches the right operand, which is most often weights.
  int64_t prefetched = 0;
};

HopperTiling ChooseHopperTiling(const HopperProductShape& shape, Knobs& knobs);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CUDA_KERNELS_HOPPER_TILING_H_
