#ifndef TENON_RUNNER_VM_VERIFY_H_
#define TENON_RUNNER_VM_VERIFY_H_

#include "absl/status/status.h"
#include "runner/vm/executable.h"

namespace tenon::runner {

// Proves what the interpreter assumes: every index is in range, no empty register or slot is read,
// views stay inside their sources, routines match the signature, and each launch keeps the promises
// of base/kernel_abi.h with buffers of the declared types. A failure is an input error.
absl::Status Verify(const Executable& executable);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_VERIFY_H_
