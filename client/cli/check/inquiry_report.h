// What --layers, --against and --keep auto add to the report of a case.

#ifndef TENON_CLIENT_CLI_CHECK_INQUIRY_REPORT_H_
#define TENON_CLIENT_CLI_CHECK_INQUIRY_REPORT_H_

#include <string>

#include "client/cli/check/result.h"
#include "client/cli/json.h"

namespace tenon::cli {

// Lines that each start with a line break.
std::string InquiryText(const CaseResult& result);
void AddInquiryJson(const CaseResult& result, Json& json);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_CHECK_INQUIRY_REPORT_H_
