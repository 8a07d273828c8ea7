// The commands about a farm: its jobs, its runners and its tokens.

#ifndef TENON_CLIENT_CLI_ADMIN_COMMANDS_H_
#define TENON_CLIENT_CLI_ADMIN_COMMANDS_H_

#include "absl/status/statusor.h"
#include "client/cli/arguments.h"
#include "client/cli/farm.h"
#include "client/cli/reports.h"

namespace tenon::cli {

absl::StatusOr<Report> ShowJob(const Arguments& arguments, Farm& farm);
absl::StatusOr<Report> ListJobs(const Arguments& arguments, Farm& farm);
absl::StatusOr<Report> Cancel(const Arguments& arguments, Farm& farm);
absl::StatusOr<Report> ListRunners(Farm& farm);
absl::StatusOr<Report> ManageTokens(const Arguments& arguments);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_ADMIN_COMMANDS_H_
