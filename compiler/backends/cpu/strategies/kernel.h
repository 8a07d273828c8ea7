// Chooses the strategy that builds a kernel's loops on a processor.

#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_KERNEL_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_KERNEL_H_

#include <string>

#include "absl/status/statusor.h"
#include "compiler/backends/cpu/model.h"
#include "compiler/backends/knobs.h"
#include "compiler/graph/expr.h"
#include "compiler/loop/stmt.h"
#include "compiler/loop/work.h"

namespace tenon::backends {

// See Backend::Schedule.
absl::StatusOr<loop::Function> LowerForCpu(const graph::Primitive& primitive, std::string name,
                                           const CpuModel& cpu, Knobs& knobs);

// The same with the plain loops of the reference.
absl::StatusOr<loop::Function> LowerPlainly(const graph::Primitive& primitive, std::string name);

// See Backend::WorkOf. It counts the multiplications that Winograd's method leaves.
loop::Work WorkOnCpu(const graph::Primitive& primitive, const CpuModel& cpu);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_KERNEL_H_
