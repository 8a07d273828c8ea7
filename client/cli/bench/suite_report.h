// What a benchmark of many cases prints, and reads back as a baseline. Scripts rely on the JSON
// fields: add to them, and rename none.

#ifndef TENON_CLIENT_CLI_BENCH_SUITE_REPORT_H_
#define TENON_CLIENT_CLI_BENCH_SUITE_REPORT_H_

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/reports.h"
#include "client/job_request.h"

namespace tenon::cli {

// Its name, its target and its Variant::settings.
using CaseKey = std::tuple<std::string, std::string, std::string>;

// One case, with one combination of a sweep's values.
struct TimedCase {
  CaseKey key() const { return {name, target, settings}; }
  // "passed", "slower", "failed" for wrong outputs, "unsupported" or "error".
  std::string status() const;
  // What it adds to the command's.
  ExitStatus exit_status() const;

  std::string name;
  std::string target;
  std::string settings;
  CompileOptions options;
  std::string known_failure;
  std::string job;
  absl::Status error;
  v1::JobResult result;
  BlobId artifact;
  double seconds = 0;
  bool is_new = false;  // Whether there is a baseline, and it has no time for this case.
};

// The JSON has the cases under `list`.
Report TimedSuiteReport(const std::vector<TimedCase>& cases, const std::string& list);
std::string TimedSuiteCsv(const std::vector<TimedCase>& cases);
std::string TimedSuiteJunit(const std::vector<TimedCase>& cases);

// The cases of an earlier report that have a time.
absl::StatusOr<std::map<CaseKey, EarlierTiming>> ReadTimings(const std::string& path);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_BENCH_SUITE_REPORT_H_
