#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_EXECUTE_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_EXECUTE_H_

#include "absl/status/status.h"
#include "runner/devices/cuda/emulator/cluster.h"

namespace tenon::runner::ptx {

// Runs any instruction but a computation or a branch, which the scheduler runs itself.
absl::Status Execute(const Instruction& instruction, Issue& issue);

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_EXECUTE_H_
