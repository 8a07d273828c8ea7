// `tenon tune`.

#ifndef TENON_CLIENT_CLI_BENCH_TUNE_H_
#define TENON_CLIENT_CLI_BENCH_TUNE_H_

#include "absl/status/statusor.h"
#include "client/cli/arguments.h"
#include "client/cli/farm.h"
#include "client/cli/reports.h"

namespace tenon::cli {

absl::StatusOr<Report> Tune(const Arguments& arguments, Farm& farm);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_BENCH_TUNE_H_
