#ifndef TENON_BASE_HOME_HOME_H_
#define TENON_BASE_HOME_HOME_H_

#include <string>

#include "absl/status/statusor.h"

namespace tenon {

// Where Tenon keeps its data unless told otherwise: $TENON_HOME, or else "tenon" in the XDG cache
// folder. The folder may not exist yet.
absl::StatusOr<std::string> DefaultHome();

}  // namespace tenon

#endif  // TENON_BASE_HOME_HOME_H_
