// wgmma, the asynchronous matrix product of four warps.
//
// The product is computed at once. Until it is awaited, its sums may not be read, and a write to
// its operands in shared memory races with it.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_WARPGROUPS_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_WARPGROUPS_H_

#include "absl/status/status.h"
#include "runner/devices/cuda/emulator/cluster.h"

namespace tenon::runner::ptx {

// Blocks until all four warps are there.
absl::Status MultiplyAsync(const Instruction& product, Issue& issue);
void AwaitProducts(const Instruction& wait, Issue& issue);

// Before any other instruction of a warp that has products in flight. An error if it reads their
// sums. A move only passes them on, since ptxas gives both of its sides the same register.
absl::Status CheckUseOfSums(const Instruction& instruction, Products& products);

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_WARPGROUPS_H_
