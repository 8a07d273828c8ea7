#ifndef TENON_BASE_PROCESS_HOST_SURVEY_H_
#define TENON_BASE_PROCESS_HOST_SURVEY_H_

#include <string>

#include "absl/status/statusor.h"
#include "tenon/v1/runner_service.pb.h"

namespace tenon {

// The hidden subcommand with which tenon-runner sends its parent a HostSurvey.
inline constexpr char kSurveyCommand[] = "survey";

// Lists this machine's devices. A child process asks the drivers, since a driver may crash, hang or
// keep much memory.
absl::StatusOr<v1::HostSurvey> SurveyHost(const std::string& runner_program);

}  // namespace tenon

#endif  // TENON_BASE_PROCESS_HOST_SURVEY_H_
