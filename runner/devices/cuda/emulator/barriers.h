// Named barriers, those of a warp and of a cluster, and fences. Each adds to happens-before.
//
// A warp has one clock, so a lane that arrives or waits does so for its warp's other lanes too.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_BARRIERS_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_BARRIERS_H_

#include "absl/status/status.h"
#include "runner/devices/cuda/emulator/cluster.h"

namespace tenon::runner::ptx {

// Adds to `clock` what an arrival or a write of this order passes on.
void Release(const Issue& issue, Order order, Clock& clock);
void Acquire(const Issue& issue, Order order, const Clock& clock);

absl::Status ArriveAtBarrier(const Instruction& arrival, Issue& issue);
void AwaitBarrier(const Instruction& wait, Issue& issue);
absl::Status ArriveAtCluster(const Instruction& arrival, Issue& issue);
absl::Status AwaitCluster(Issue& issue);
void SyncWarp(Issue& issue);
void Fence(Issue& issue);
void FenceProxy(Issue& issue);

// Ends the lanes, for which the cluster's barrier then waits no more.
absl::Status Exit(Issue& issue);

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_BARRIERS_H_
