// What `tenon doctor` makes of what it learns.

#ifndef TENON_CLIENT_CLI_ADMIN_FINDINGS_H_
#define TENON_CLIENT_CLI_ADMIN_FINDINGS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "client/cli/reports.h"
#include "tenon/v1/job_service.pb.h"
#include "tenon/v1/runner_service.pb.h"

namespace tenon::cli {

struct Finding {
  enum class Level : uint8_t {
    kOk,
    kNote,     // Something is missing that only some jobs need.
    kProblem,  // Jobs will fail.
  };

  Level level;
  std::string topic;
  std::string finding;
  std::string fix;  // Empty if there is nothing to do.
};

using Findings = std::vector<Finding>;

// Its devices, the drivers that it lacks, and its isolation.
Findings FindingsOf(const v1::HostSurvey& host);
// Its version and its ptxas. `where` names it.
Findings FindingsOf(const v1::ServerDescription& server, const std::string& where);
Findings FindingsOf(const std::vector<v1::RunnerStatus>& runners);

// The farm is at fault if there is a problem.
Report DoctorReport(const Findings& findings);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_ADMIN_FINDINGS_H_
