#include "client/cli/admin/commands.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <vector>

#include "absl/time/clock.h"
#include "base/status.h"
#include "client/cli/admin/report.h"

namespace tenon::cli {
namespace {

constexpr size_t kJobsPerPage = 1000;

// The shell makes the file of `tenon token create > me.token`, and lets everyone read it.
void MakeOutputPrivate() {
  struct stat output{};
  if (fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode))
    fchmod(STDOUT_FILENO, output.st_mode & S_IRWXU);
}

}  // namespace

absl::StatusOr<Report> ShowJob(const Arguments& arguments, Farm& farm) {
  TENON_ASSIGN_OR_RETURN(const Client* client, farm.client());
  TENON_ASSIGN_OR_RETURN(const v1::Job job, client->GetJob(arguments.job));
  return JobReport(job);
}

absl::StatusOr<Report> ListJobs(const Arguments& arguments, Farm& farm) {
  if (arguments.server.empty()) {
    farm.progress().Notice("note: a private farm keeps no jobs; give --server or TENON_SERVER");
    return JobListReport({});
  }
  TENON_ASSIGN_OR_RETURN(const Client* client, farm.client());
  v1::ListRequest request;
  request.set_name(arguments.request.name);
  request.set_parent(arguments.parent);
  request.mutable_tags()->insert(arguments.request.tags.begin(), arguments.request.tags.end());
  if (arguments.since != absl::ZeroDuration()) {
    request.set_since_ms(absl::ToUnixMillis(absl::Now() - arguments.since));
  }
  std::vector<v1::Job> jobs;
  while (jobs.size() < arguments.limit) {
    request.set_limit(std::min(arguments.limit - jobs.size(), kJobsPerPage));
    TENON_ASSIGN_OR_RETURN(const std::vector<v1::Job> page, client->ListJobs(request));
    jobs.insert(jobs.end(), page.begin(), page.end());
    if (page.size() < request.limit()) break;
    request.set_before(page.back().id());
  }
  return JobListReport(jobs);
}

absl::StatusOr<Report> Cancel(const Arguments& arguments, Farm& farm) {
  TENON_ASSIGN_OR_RETURN(const Client* client, farm.client());
  TENON_ASSIGN_OR_RETURN(const v1::Job job, client->Cancel(arguments.job));
  return JobReport(job);
}

absl::StatusOr<Report> ListRunners(Farm& farm) {
  TENON_ASSIGN_OR_RETURN(const Client* client, farm.client());
  TENON_ASSIGN_OR_RETURN(const std::vector<v1::RunnerStatus> runners, client->ListRunners());
  return RunnerListReport(runners);
}

absl::StatusOr<Report> ManageTokens(const Arguments& arguments) {
  if (arguments.command == Command::kCreateToken) {
    const Token token{arguments.token_name, arguments.role,
                      arguments.group.value_or(arguments.token_name)};
    TENON_ASSIGN_OR_RETURN(const std::string secret, CreateToken(arguments.tokens_file, token));
    MakeOutputPrivate();
    return NewTokenReport(token, secret);
  }
  if (arguments.command == Command::kRevokeToken)
    TENON_RETURN_IF_ERROR(RevokeToken(arguments.tokens_file, arguments.token_name));
  TENON_ASSIGN_OR_RETURN(const std::vector<Token> tokens, ReadTokens(arguments.tokens_file));
  return TokenListReport(tokens);
}

}  // namespace tenon::cli
