// What a check prints, and reads back as a baseline. Scripts rely on the JSON fields: add to them,
// and rename none.

#ifndef TENON_CLIENT_CLI_CHECK_REPORT_H_
#define TENON_CLIENT_CLI_CHECK_REPORT_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/check/result.h"
#include "client/cli/reports.h"

namespace tenon::cli {

// For another command's report: lines that each start with a line break, and an array.
Report MismatchReport(const v1::CheckResult& check);

// The value of the field `compared_with`.
inline std::string ComparedWith(const v1::CheckResult& check) {
  if (check.has_step()) return "stateless";
  if (check.against_model()) return "model";
  return check.against_reference() ? "reference" : "expected";
}

// The lines of one case, to print as soon as it ends. They do not include its error.
std::string CaseText(const CaseResult& result);

// The text is the causes and the totals.
Report CheckReport(const std::vector<CaseResult>& results);

std::string JunitReport(const std::vector<CaseResult>& results);
std::string CheckCsv(const std::vector<CaseResult>& results);

// The status of each case, by its name and its target.
using Baseline = std::map<std::pair<std::string, std::string>, std::string>;
absl::StatusOr<Baseline> ReadBaseline(const std::string& path);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_CHECK_REPORT_H_
