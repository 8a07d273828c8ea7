// `tenon bench` of many cases: a suite, a sweep, or both.

#ifndef TENON_CLIENT_CLI_BENCH_SUITE_H_
#define TENON_CLIENT_CLI_BENCH_SUITE_H_

#include "absl/status/statusor.h"
#include "client/cli/arguments.h"
#include "client/cli/farm.h"
#include "client/cli/reports.h"

namespace tenon::cli {

// Otherwise the benchmark is one job, with a report of its own.
bool TimesManyCases(const Arguments& arguments);

absl::StatusOr<Report> TimeCases(const Arguments& arguments, Farm& farm);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_BENCH_SUITE_H_
