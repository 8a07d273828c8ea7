// What keeps a job's code, which is a client's, from the rest of the runner's machine.

#ifndef TENON_RUNNER_ISOLATION_ISOLATION_H_
#define TENON_RUNNER_ISOLATION_ISOLATION_H_

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace tenon::runner {

// What an executor may reach, besides the system's libraries and the driver of its device.
struct Allowance {
  std::string device;
  std::vector<std::string> readable;
  std::string scratch;  // A folder of its own.
};

// What this kernel lets Isolate take away. See Hello.isolation.
std::vector<std::string> AvailableIsolation();

// Confines this process for good, with Landlock and seccomp. It must have one thread.
absl::Status Isolate(const Allowance& allowance);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_ISOLATION_ISOLATION_H_
