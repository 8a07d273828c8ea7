// What an executor may reach. A job's code is a client's.

#ifndef TENON_RUNNER_ISOLATION_ISOLATION_H_
#define TENON_RUNNER_ISOLATION_ISOLATION_H_

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace tenon::runner {

// Besides the system's libraries and the driver of its device.
struct Allowance {
  std::string device;
  std::vector<std::string> readable;
  std::string scratch;   // A folder of its own.
  std::string group_id;  // Of the group that it serves. Empty on a farm with no tokens.
};

// Confines this process for good. It must have one thread.
absl::Status Isolate(const Allowance& allowance);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_ISOLATION_ISOLATION_H_
