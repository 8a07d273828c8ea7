// CPU schedules for every kernel that has no contraction in it.

#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_SCHEDULES_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_SCHEDULES_H_

#include "compiler/backends/cpu/model.h"
#include "compiler/backends/knobs.h"
#include "compiler/tensor/schedule.h"

namespace tenon::backends {

// A vectorised, parallel schedule that stores nothing but `output`, which must not be empty.
te::Schedule ScheduleForCpu(const te::Tensor& output, const CpuModel& cpu, Knobs& knobs);

// The same for a kernel that reduces along several rows, with a parallel loop over single rows.
te::Schedule ScheduleRowByRow(const te::Tensor& output, const CpuModel& cpu);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_SCHEDULES_H_
