// From a primitive function of the graph IR to the loops that compute it.

#ifndef TENON_COMPILER_BACKENDS_KERNEL_H_
#define TENON_COMPILER_BACKENDS_KERNEL_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "compiler/graph/expr.h"
#include "compiler/backends/gpu/model.h"
#include "compiler/loop/stmt.h"
#include "compiler/loop/work.h"
#include "compiler/backends/knobs.h"
#include "compiler/backends/cpu/model.h"

namespace tenon::strategies {

// The function's parameters, then its result, become those of the loop function. If they have open
// extents, one more follows: those extents in order. With no `cpu` the loops are the plain ones of
// the reference.
absl::StatusOr<loop::Function> LowerKernel(const graph::Primitive& primitive, std::string name,
                                           const std::optional<CpuModel>& cpu, Knobs& knobs);

// The same, for a GPU.
absl::StatusOr<loop::Function> LowerGpuKernel(const graph::Primitive& primitive, std::string name,
                                              const loop::GpuModel& gpu, Knobs& knobs);

// What it does under any schedule.
loop::Work WorkOf(const graph::Primitive& primitive);

}  // namespace tenon::strategies

#endif  // TENON_COMPILER_BACKENDS_KERNEL_H_
