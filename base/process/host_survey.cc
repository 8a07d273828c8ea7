#include "base/process/host_survey.h"

#include "absl/time/clock.h"
#include "base/process/child_process.h"
#include "base/status.h"

namespace tenon {

absl::StatusOr<v1::HostSurvey> SurveyHost(const std::string& runner_program) {
  constexpr absl::Duration kTimeout = absl::Seconds(60);
  TENON_ASSIGN_OR_RETURN(const std::unique_ptr<ChildProcess> process,
                         ChildProcess::Start({.name = "the search for GPUs",
                                              .program = runner_program,
                                              .arguments = {kSurveyCommand}}));
  v1::HostSurvey survey;
  TENON_RETURN_IF_ERROR(process->Receive(survey, absl::Now() + kTimeout));
  return survey;
}

}  // namespace tenon
