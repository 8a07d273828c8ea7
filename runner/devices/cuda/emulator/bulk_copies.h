// cp.async.bulk, of bytes or of a tensor's box, between global and shared memory.
//
// The bytes move at once. They are stamped with an agent of their own, so that an access to them
// races with the copy unless the right wait happens before it.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_BULK_COPIES_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_BULK_COPIES_H_

#include "absl/status/status.h"
#include "runner/devices/cuda/emulator/cluster.h"

namespace tenon::runner::ptx {

// A kCopyBulk or a kCopyTensor.
absl::Status StartBulkCopies(const Instruction& copy, Issue& issue);
void CommitBulkCopies(Issue& issue);
// A kAwaitBulk or a kAwaitBulkReads.
void AwaitBulkCopies(const Instruction& wait, Issue& issue);

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_BULK_COPIES_H_
