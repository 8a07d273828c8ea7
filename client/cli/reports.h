// Errors, and what compile, run, plan and diff print. Scripts rely on the JSON fields: add to them,
// and rename none.

#ifndef TENON_CLIENT_CLI_REPORTS_H_
#define TENON_CLIENT_CLI_REPORTS_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "base/tensor.h"
#include "client/cli/exit_status.h"
#include "tenon/v1/artifact.pb.h"
#include "tenon/v1/job.pb.h"

namespace tenon::cli {

struct Report {
  std::string text;  // Whole lines, for people.
  std::string json;  // One object, on one line.
  ExitStatus exit_status = ExitStatus::kDone;
};

// The text is `emitted`, if the compile printed a stage. `job` is empty for a .tenon file.
Report CompileReport(const std::string& job, const v1::CompileResult& result,
                     const v1::Manifest& manifest, const std::string& emitted);
Report RunReport(const std::string& job, const v1::Execution& execution,
                 const std::vector<NamedTensor>& outputs);

// The text is whichever of the two is given, with an explanation as comments after a module, or
// else a summary.
Report PlanReport(const std::string& job, const v1::PlanResult& result,
                  const std::optional<std::string>& module,
                  const std::optional<std::string>& explanation);
Report DiffReport(const std::string& job, const v1::DiffResult& result);

Report DetachedReport(const std::string& job);
// The error for standard error: "error: WHAT", or "FILE:LINE:COLUMN: error: WHAT" if it starts with
// a place, as editors expect. Later lines are unchanged.
std::string ErrorText(std::string_view message);

// It has no text: errors go to standard error.
Report ErrorReport(const absl::Status& error);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_REPORTS_H_
