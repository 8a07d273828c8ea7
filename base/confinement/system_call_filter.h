#ifndef TENON_BASE_CONFINEMENT_SYSTEM_CALL_FILTER_H_
#define TENON_BASE_CONFINEMENT_SYSTEM_CALL_FILTER_H_

#include "absl/status/status.h"

namespace tenon {

bool CanFilterSystemCalls();

struct FilterOptions {
  bool starts_programs = false;
  bool filters_signals = false;  // For a kernel whose Landlock cannot.
};

// Fails the system calls that reach the network, other processes or the kernel's own state, and
// those that change a file in ways that Landlock does not see.
absl::Status FilterSystemCalls(const FilterOptions& options);

}  // namespace tenon

#endif  // TENON_BASE_CONFINEMENT_SYSTEM_CALL_FILTER_H_
