#ifndef TENON_CLIENT_CLI_FAN_OUT_H_
#define TENON_CLIENT_CLI_FAN_OUT_H_

#include <cstddef>

#include "absl/functional/function_ref.h"
#include "client/cli/arguments.h"
#include "client/cli/farm.h"

namespace tenon::cli {

// Calls `perform` for each of so many cases, with enough at once to keep the farm's devices busy,
// and counts them on the live line. `announce` follows each, one at a time.
void FanOut(size_t count, bool has_deadline, const Arguments& arguments, Farm& farm,
            absl::FunctionRef<void(size_t)> perform, absl::FunctionRef<void(size_t)> announce);

// Writes the error of a case, if it has one, on standard error.
void NoticeError(const std::string& name, const absl::Status& error, Farm& farm);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_FAN_OUT_H_
