#ifndef TENON_BASE_PROCESS_DEVICE_LOCK_H_
#define TENON_BASE_PROCESS_DEVICE_LOCK_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "base/process/descriptor.h"

namespace tenon {

// Keeps a device quiet for a benchmark, among the processes that share a data folder. A benchmark
// holds the lock alone, and goes before those that come later; all other work shares it. It lasts
// as long as the descriptor.
//
// `pause` is called while the lock is busy, and returns false to give up. The descriptor is closed
// then, or if the folder takes no locks.
Descriptor LockDevice(const std::string& data_folder, std::string_view device, bool alone,
                      absl::FunctionRef<bool()> pause);

// Whether a benchmark is waiting for the lock. Work that shares the lock asks, in order to yield.
bool IsBenchmarkWaiting(const std::string& data_folder, std::string_view device);

}  // namespace tenon

#endif  // TENON_BASE_PROCESS_DEVICE_LOCK_H_
