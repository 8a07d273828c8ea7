// GPU schedules for every kernel but a product.

#ifndef TENON_COMPILER_BACKENDS_GPU_STRATEGIES_SCHEDULES_H_
#define TENON_COMPILER_BACKENDS_GPU_STRATEGIES_SCHEDULES_H_

#include "absl/status/statusor.h"
#include "compiler/tensor/schedule.h"

namespace tenon::backends {

// Neighbouring threads touch neighbouring elements. `output` must not be empty.
absl::StatusOr<te::Schedule> ScheduleForGpu(const te::Tensor& output);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_GPU_STRATEGIES_SCHEDULES_H_
