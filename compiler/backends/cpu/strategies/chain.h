// The loops of several layers in one kernel. See ops/chain.h.

#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_CHAIN_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_CHAIN_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/backends/contraction.h"
#include "compiler/backends/cpu/model.h"
#include "compiler/backends/knobs.h"
#include "compiler/loop/stmt.h"
#include "compiler/ops/chain.h"
#include "compiler/tensor/tensor.h"

namespace tenon::backends {

// A contraction or a window with its epilogue, or else reductions along rows.
struct Layer {
  te::Tensor output;
  std::optional<Contraction> contraction;
  bool is_window;
};

// A layer that is not the last. The next one reads its output as `placeholder`.
struct LinkedLayer : Layer {
  te::Tensor placeholder;
  ops::Link link;
};

absl::StatusOr<loop::Stmt> BuildChain(const std::vector<LinkedLayer>& earlier, const Layer& last,
                                      const CpuModel& cpu, Knobs& knobs);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_CHAIN_H_
