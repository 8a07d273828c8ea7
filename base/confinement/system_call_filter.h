#ifndef TENON_BASE_CONFINEMENT_SYSTEM_CALL_FILTER_H_
#define TENON_BASE_CONFINEMENT_SYSTEM_CALL_FILTER_H_

#include "absl/status/status.h"

namespace tenon {

bool CanFilterSystemCalls();

// Makes those calls fail that reach the network, other processes or the kernel's own state, and
// those that change a file in ways that Landlock does not see.
absl::Status FilterSystemCalls(bool starts_programs);

}  // namespace tenon

#endif  // TENON_BASE_CONFINEMENT_SYSTEM_CALL_FILTER_H_
