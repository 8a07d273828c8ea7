// The products of Winograd's method, from weights that are transformed in registers. With few
// tiles, that takes less time than to fetch weights that are four times as large.
//
//   parallel task              a vector of outputs
//     for each row of points, and each few tiles
//       for each input
//         weights[point] = the row's points of the nine taps
//         sums[point, tile] += input[point, tile] * weights[point]

#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_WINOGRAD_PLAIN_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_WINOGRAD_PLAIN_H_

#include <cstdint>

#include "compiler/backends/cpu/model.h"
#include "compiler/loop/stmt.h"
#include "compiler/ops/winograd.h"

namespace tenon::backends {

// For how many tiles the registers hold a row of sums, beside its weights.
inline int64_t TilesWithPlainWeights(const ops::Winograd& transforms, const CpuModel& cpu) {
  return (cpu.free_registers - transforms.span) / transforms.span;
}

// `points` is [points, tiles, inputs], and `products` [points, tiles, outputs in whole vectors].
loop::Stmt MultiplyByPlainWeights(const ops::WinogradOperands& operands, const te::Tensor& points,
                                  const loop::Buffer& products, const CpuModel& cpu);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_WINOGRAD_PLAIN_H_
