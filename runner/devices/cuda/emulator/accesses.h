// The instructions by which a thread itself touches memory. An error names the thread, and what is
// wrong with its access.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_ACCESSES_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_ACCESSES_H_

#include "absl/status/status.h"
#include "runner/devices/cuda/emulator/cluster.h"

namespace tenon::runner::ptx {

absl::Status Load(const Instruction& load, Issue& issue);
absl::Status Store(const Instruction& store, Issue& issue);
absl::Status LoadMatrices(const Instruction& load, Issue& issue);
absl::Status StoreMatrices(const Instruction& store, Issue& issue);
absl::Status Update(const Instruction& atomic, Issue& issue);

// cp.async.
absl::Status StartCopies(const Instruction& copy, Issue& issue);
void CommitCopies(Issue& issue);
void AwaitCopies(const Instruction& wait, Issue& issue);

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_ACCESSES_H_
