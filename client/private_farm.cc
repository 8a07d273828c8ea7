#include "client/private_farm.h"

#include <optional>
#include <utility>

#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/home/home.h"
#include "base/process/child_process.h"
#include "base/status.h"
#include "base/system/file.h"

namespace tenon {
namespace {

constexpr char kServerName[] = "the private server";
constexpr char kRunnerName[] = "the private runner";
constexpr absl::Duration kStartTimeout = absl::Seconds(60);
// A busy host may take seconds to stop one, and one that is killed leaves its scratch folders.
constexpr absl::Duration kStopGrace = absl::Seconds(10);

absl::Status CheckRunning(ChildProcess& process, std::string_view name) {
  const std::optional<ProcessExit> exit = process.Wait(absl::InfinitePast());
  return exit ? absl::AbortedError(absl::StrCat(name, " ", exit->ToString())) : absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<PrivateFarm>> PrivateFarm::Start(std::string home, bool with_runner,
                                                                bool with_gpus) {
  if (home.empty()) {
    TENON_ASSIGN_OR_RETURN(home, DefaultHome());
  }
  if (const absl::Status made = MakePrivateFolder(home); !made.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat(made.message(), "; set TENON_HOME to a folder for the cache"));
  }
  const absl::StatusOr<std::string> server = FindSiblingProgram("tenon-server");
  if (!server.ok()) {
    return absl::NotFoundError(
        absl::StrCat(server.status().message(),
                     "\n  hint: give --server or TENON_SERVER, or install the whole of Tenon"));
  }
  TENON_ASSIGN_OR_RETURN(const std::string runner, FindSiblingProgram("tenon-runner"));

  std::unique_ptr<PrivateFarm> farm(new PrivateFarm);
  // No other runner will ever attach, so a job that this one does not match need not wait long.
  TENON_ASSIGN_OR_RETURN(
      farm->server_, ChildProcess::Start({.name = kServerName,
                                          .program = *server,
                                          .arguments = {"--private", "--listen=127.0.0.1:0",
                                                        "--no-runner-timeout=1s", "--data", home},
                                          .capture_output = true}));
  TENON_ASSIGN_OR_RETURN(const std::string line,
                         farm->server_->ReadLine(absl::Now() + kStartTimeout));
  farm->address_ = absl::StripPrefix(line, "listening on ");
  if (!with_runner) return farm;
  TENON_ASSIGN_OR_RETURN(
      farm->runner_,
      ChildProcess::Start(
          {.name = kRunnerName,
           .program = runner,
           .arguments = {"--name=local", with_gpus ? "--with-emulator" : "--device=cpu", "--server",
                         farm->address_, "--tls-ca", "", "--drain-timeout=100ms", "--data",
                         home}}));
  return farm;
}

PrivateFarm::~PrivateFarm() {
  if (runner_ != nullptr) runner_->Stop(kStopGrace);
  if (server_ != nullptr) server_->Stop(kStopGrace);
}

absl::Status PrivateFarm::Check() const {
  TENON_RETURN_IF_ERROR(CheckRunning(*server_, kServerName));
  return runner_ == nullptr ? absl::OkStatus() : CheckRunning(*runner_, kRunnerName);
}

}  // namespace tenon
