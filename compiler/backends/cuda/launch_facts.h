// What a launch's primitives say about its entry, and about how it is launched.

#ifndef TENON_COMPILER_BACKENDS_CUDA_LAUNCH_FACTS_H_
#define TENON_COMPILER_BACKENDS_CUDA_LAUNCH_FACTS_H_

#include <cstdint>

#include "compiler/backends/cuda/kernels/ptx.h"
#include "compiler/backends/cuda/kernels/tensor_map.h"
#include "compiler/backends/gpu/loops/launches.h"
#include "compiler/loop/walk.h"

namespace tenon::backends {

struct LaunchFacts {
  explicit LaunchFacts(const loop::Launch& launch) : tensor_maps(TensorMapsIn(launch.body)) {
    ForEachStmt(launch.body, [this](const loop::Stmt& each) {
      if (Performs(each, loop::kClusterBarrier)) cluster = each->operands[0]->operands;
      if (Performs(each, ptx::kFitBlocks))
        resident_blocks = IntValue(each->operands[0]->operands[0]);
      has_barrier |= loop::IsBarrier(each);
      persists |= Performs(each, ptx::kPersist);
      awaits_previous |= Performs(each, ptx::kAwaitPrevious);
    });
  }

  loop::Exprs tensor_maps;
  loop::Exprs cluster;  // Its blocks along x, y and z. Empty if it has none.
  int64_t resident_blocks = 1;
  bool has_barrier = false;
  bool persists = false;
  bool awaits_previous = false;
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CUDA_LAUNCH_FACTS_H_
