#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_GRID_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_GRID_H_

#include "absl/status/status.h"
#include "runner/devices/cuda/emulator/memory.h"
#include "runner/devices/cuda/emulator/program.h"
#include "runner/devices/traffic.h"

namespace tenon::runner::ptx {

// Runs each cluster in turn, and stops at the first fault. Adds to `traffic`, unless that is null.
absl::Status RunGrid(const Launch& launch, GlobalMemory& memory, Traffic* traffic);

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_GRID_H_
