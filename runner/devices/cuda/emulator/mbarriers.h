// The barriers that live in shared memory, and count both arrivals and bytes.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_MBARRIERS_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_MBARRIERS_H_

#include <string>

#include "absl/status/statusor.h"
#include "runner/devices/cuda/emulator/cluster.h"
#include "runner/devices/cuda/emulator/places.h"

namespace tenon::runner::ptx {

absl::Status InitMbarrier(const Instruction& init, Issue& issue);
absl::Status InvalidateMbarrier(const Instruction& inval, Issue& issue);
absl::Status ArriveAtMbarrier(const Instruction& arrival, Issue& issue);
// cp.async.mbarrier.arrive, which counts `target` arrivals.
absl::Status ArriveAfterCopies(const Instruction& arrival, Issue& issue);
// Blocks until the phase is complete, or until nothing else can run.
absl::Status AwaitMbarrier(const Instruction& wait, Issue& issue);

// One whose initialisation happens before the lane. It moves when its block initialises another.
absl::StatusOr<Mbarrier*> FindMbarrier(Location location, const Issue& issue, int lane);

// Counts the bytes of a copy that was stamped with the mbarrier's agent and `time`.
absl::Status CompleteBytes(Mbarrier& mbarrier, int64_t bytes, Time time, const Issue& issue);

// What the mbarrier of a blocked wait still lacks, for people.
std::string DescribeWait(const Instruction& wait, const Issue& issue);

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_MBARRIERS_H_
