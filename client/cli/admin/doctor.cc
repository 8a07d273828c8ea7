#include "client/cli/admin/doctor.h"

#include <algorithm>

#include "base/devices/kinds.h"
#include "base/home/home.h"
#include "base/process/child_process.h"
#include "base/process/host_survey.h"
#include "base/status.h"
#include "client/cli/admin/findings.h"

namespace tenon::cli {
namespace {

using enum Finding::Level;

constexpr char kTrialModel[] = "def @main(%x: Tensor[(64), float32]) { add(exp(%x), %x) }";

void Add(Findings& findings, const Findings& more) {
  findings.insert(findings.end(), more.begin(), more.end());
}

absl::StatusOr<v1::HostSurvey> SurveyThisHost() {
  TENON_ASSIGN_OR_RETURN(const std::string runner, FindSiblingProgram("tenon-runner"));
  return SurveyHost(runner);
}

absl::Status Try(const DeviceKind& kind, Farm& farm) {
  const JobRequest request{.kind = JobKind::kCheck,
                           .compile = {.targets = {std::string(kind.target)}},
                           .timeout = absl::Minutes(1)};
  TENON_ASSIGN_OR_RETURN(const std::string job,
                         farm.Submit(ModelOfText(kTrialModel, "doctor.rly"), request));
  TENON_ASSIGN_OR_RETURN(const v1::JobResult result, farm.Wait(job));
  return result.execution().check().passed() ? absl::OkStatus()
                                             : absl::InternalError("its outputs are wrong");
}

// A driver that lists a device may still fail to use it, above all in an isolated executor.
Findings TryDevices(const v1::HostSurvey& host, Farm& farm) {
  Findings findings;
  for (const DeviceKind& each : kDeviceKinds) {
    const std::string kind(each.name);
    if (std::ranges::count(host.devices(), kind, &v1::Device::kind) == 0) continue;
    const absl::Status status = Try(each, farm);
    findings.push_back(
        status.ok() ? Finding{kOk, "job", "a small model is right on " + kind}
                    : Finding{kProblem, "job",
                              absl::StrCat("a small model fails on ", kind, ": ", status.message()),
                              "if a driver cannot read a file, give `tenon runner` --allow-read "
                              "PATH, or --no-isolation"});
  }
  return findings;
}

Finding Unreached(const absl::Status& error, const std::string& server) {
  const std::string cause(error.message().substr(0, error.message().find("\n  hint")));
  if (server.empty() && absl::IsNotFound(error))
    return {kNote, "server", "none is given, and this install has none of its own",
            "to check a farm's, give --server or TENON_SERVER"};
  if (server.empty())
    return {kProblem, "server", "a private farm does not start: " + cause,
            "set TENON_HOME to a folder that you can write, and check that 127.0.0.1 is up"};
  if (absl::IsPermissionDenied(error))
    return {kOk, "server", server + " knows this token as a runner's"};
  if (absl::IsUnauthenticated(error))
    return {
        kProblem, "server", cause,
        "have its owner run `tenon token create`, and give that as --token-file or TENON_TOKEN"};
  if (IsInputFault(error))
    return {kProblem, "server", cause, "correct that flag, or its TENON_ variable"};
  return {kProblem, "server", cause,
          "check the address, and that `tenon serve` runs there. If it has TLS, give --tls-ca, and "
          "spell the host as its certificate does"};
}

Findings ExamineServer(const Client& client, const std::string& server) {
  const std::string where =
      server.empty() ? "a private one, with its caches in " + DefaultHome().value_or("") : server;
  const absl::StatusOr<v1::ServerDescription> description = client.Describe();
  if (!description.ok() && !absl::IsUnimplemented(description.status()))
    return {Unreached(description.status(), server)};
  Findings findings = description.ok()
                          ? FindingsOf(*description, where)
                          : Findings{{kNote, "server", where + " does not say what it is",
                                      "it is older than this command; upgrade it"}};
  if (server.empty()) return findings;
  const absl::StatusOr<std::vector<v1::RunnerStatus>> runners = client.ListRunners();
  Add(findings,
      runners.ok() ? FindingsOf(*runners) : Findings{Unreached(runners.status(), server)});
  return findings;
}

}  // namespace

Report Doctor(const Arguments& arguments, Farm& farm) {
  farm.progress().Begin("doctor");
  const absl::StatusOr<v1::HostSurvey> host = SurveyThisHost();
  Findings findings =
      host.ok() ? FindingsOf(*host)
                : Findings{{kProblem, "devices", std::string(host.status().message()),
                            "repair the driver that failed, or give `tenon runner` --device cpu"}};
  if (const absl::StatusOr<const Client*> client = farm.client(); client.ok()) {
    Add(findings, ExamineServer(**client, arguments.server));
    if (arguments.server.empty() && host.ok()) Add(findings, TryDevices(*host, farm));
  } else {
    findings.push_back(Unreached(client.status(), arguments.server));
  }
  return DoctorReport(findings);
}

}  // namespace tenon::cli
