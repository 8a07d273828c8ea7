// What the commands about a farm print.

#ifndef TENON_CLIENT_CLI_ADMIN_REPORT_H_
#define TENON_CLIENT_CLI_ADMIN_REPORT_H_

#include <string>
#include <vector>

#include "base/rpc/tokens.h"
#include "client/cli/reports.h"
#include "tenon/v1/job_service.pb.h"

namespace tenon::cli {

Report JobReport(const v1::Job& job);
Report JobListReport(const std::vector<v1::Job>& jobs);
Report RunnerListReport(const std::vector<v1::RunnerStatus>& runners);
// The text is the secret alone.
Report NewTokenReport(const Token& token, const std::string& secret);
Report TokenListReport(const std::vector<Token>& tokens);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_ADMIN_REPORT_H_
