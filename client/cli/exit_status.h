// How the command ends. Scripts rely on these numbers.

#ifndef TENON_CLIENT_CLI_EXIT_STATUS_H_
#define TENON_CLIENT_CLI_EXIT_STATUS_H_

#include <cstdint>

#include "absl/status/status.h"
#include "base/status.h"

namespace tenon::cli {

enum class ExitStatus : uint8_t {
  kDone = 0,
  kAnswerIsNo = 1,
  kInputFault = 2,
  kFarmFault = 3,
};

// `error` must not be OK.
inline ExitStatus ExitStatusOf(const absl::Status& error) {
  return IsInputFault(error) ? ExitStatus::kInputFault : ExitStatus::kFarmFault;
}

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_EXIT_STATUS_H_
