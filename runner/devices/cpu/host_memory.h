#ifndef TENON_RUNNER_DEVICES_CPU_HOST_MEMORY_H_
#define TENON_RUNNER_DEVICES_CPU_HOST_MEMORY_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "runner/devices/device.h"

namespace tenon::runner {

inline constexpr int64_t kHugePageBytes = int64_t{2} << 20;

// Uninitialised memory aligned to kBufferAlignment. Every huge page that it would at least half
// fill is a transparent huge page, where the system has them.
absl::StatusOr<DeviceMemory> AllocateHostMemory(int64_t bytes);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_DEVICES_CPU_HOST_MEMORY_H_
