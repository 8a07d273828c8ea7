// The choice of a convolution's algorithm: the direct sum, or Winograd's method.

#ifndef TENON_COMPILER_BACKENDS_CPU_PASSES_WINOGRAD_H_
#define TENON_COMPILER_BACKENDS_CPU_PASSES_WINOGRAD_H_

#include <cstdint>
#include <optional>

#include "compiler/backends/cpu/model.h"
#include "compiler/backends/knobs.h"
#include "compiler/ops/builder.h"

namespace tenon::backends {

struct WinogradMethod {
  int64_t side;
  bool has_plain_weights = false;  // See ops::WinogradOperands.
};

// That with which a channels-last convolution is fastest. Empty if none applies, or none pays. The
// direct sum would add `group` products at a time. The knob "algorithm" is 0 for that sum, or else
// the side of the tiles, plus 1 for plain weights.
std::optional<WinogradMethod> ChooseWinograd(const graph::Expr& convolution, const CpuModel& cpu,
                                             int64_t group, Knobs& knobs);

ops::Built ConvolveByWinograd(const graph::Expr& convolution, const WinogradMethod& method,
                              const CpuModel& cpu);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_PASSES_WINOGRAD_H_
