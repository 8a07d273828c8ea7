#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_LAUNCH_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_LAUNCH_H_

#include "absl/status/statusor.h"
#include "runner/devices/cuda/driver.h"
#include "runner/devices/cuda/emulator/program.h"

namespace tenon::runner::ptx {

// Copies the parameters, which end with a null. An error if an H100 or the entry's directives do
// not allow the launch.
absl::StatusOr<Launch> MakeLaunch(const Entry& entry, const cuda::LaunchConfig& config,
                                  void** parameters);

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_LAUNCH_H_
