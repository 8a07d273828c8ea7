#ifndef TENON_RUNNER_VM_LOANS_H_
#define TENON_RUNNER_VM_LOANS_H_

#include <cstddef>

#include "absl/container/flat_hash_map.h"
#include "runner/vm/executable.h"

namespace tenon::runner {

// The instructions of `main` that allocate what it may return, each by its address, and for which
// output. That is only a hint: an output may come from elsewhere, or be another's too.
absl::flat_hash_map<const void*, size_t> FindAllocationsOfOutputs(const Routine& main);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_LOANS_H_
