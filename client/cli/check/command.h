// `tenon check`.

#ifndef TENON_CLIENT_CLI_CHECK_COMMAND_H_
#define TENON_CLIENT_CLI_CHECK_COMMAND_H_

#include "absl/status/statusor.h"
#include "client/cli/arguments.h"
#include "client/cli/farm.h"
#include "client/cli/reports.h"

namespace tenon::cli {

// Checks the cases, several at once, and prints each one's lines as it ends. An error stops its own
// case alone.
absl::StatusOr<Report> Check(const Arguments& arguments, Farm& farm);

// Waits for a check that is already submitted, and reports it as one case.
Report WatchCheck(const Arguments& arguments, Farm& farm);

// For a job that is no check: replaces --keep auto with the nodes that a check of the model finds.
absl::Status ChooseNodesToKeep(const Model& model, JobRequest& request, Farm& farm);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_CHECK_COMMAND_H_
