// Checks of the memory that a normalised function touches. Each reports only what it can prove,
// with the iteration at which it happens, and at the origin of the buffer that is being computed.

#ifndef TENON_COMPILER_LOOP_VERIFY_MEMORY_H_
#define TENON_COMPILER_LOOP_VERIFY_MEMORY_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/loop/stmt.h"

namespace tenon::loop {

// An error if an access is outside its buffer whatever the function's sizes. Otherwise, what those
// sizes must satisfy for the accesses at the ends of each loop to be inside.
absl::StatusOr<std::vector<Requirement>> VerifyBounds(const Function& function);

// An error if two iterations of a parallel or a bound loop write one element.
absl::Status VerifyIndependence(const Function& function);

// On a GPU, an error that lists each buffer that is touched outside every bound loop, and so by the
// host. `device_kind` is a VirtualDevice's.
absl::Status VerifyThreadBinding(const Function& function, std::string_view device_kind);

// The first two, which hold on any device.
absl::Status VerifyMemory(const Function& function);

}  // namespace tenon::loop

#endif  // TENON_COMPILER_LOOP_VERIFY_MEMORY_H_
