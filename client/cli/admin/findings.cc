#include "client/cli/admin/findings.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/devices/kinds.h"
#include "base/text/job_words.h"
#include "base/text/units.h"
#include "base/version.h"
#include "client/cli/json.h"
#include "client/cli/table.h"

namespace tenon::cli {
namespace {

using enum Finding::Level;

constexpr struct {
  const char* kind;
  const char* needs;
} kIsolations[] = {
    {"network", "a kernel with seccomp"},
    {"files",
     "Linux 5.13 or later, with landlock in its lsm= list, and in any container's allowed calls"},
    {"processes", "the same"},
};

Finding IsolationOf(const v1::HostSurvey& host) {
  std::vector<std::string> fixes;
  for (const auto& [kind, needs] : kIsolations) {
    if (std::ranges::count(host.isolation(), kind) == 0)
      fixes.push_back(absl::StrCat("\"", kind, "\" needs ", needs));
  }
  return {
      fixes.empty() ? kOk : kNote, "isolation",
      absl::StrCat("jobs are kept from: ",
                   host.isolation().empty() ? "nothing" : absl::StrJoin(host.isolation(), ", ")),
      absl::StrJoin(fixes, "; ")};
}

const char* NameOf(Finding::Level level) {
  return level == kOk ? "ok" : (level == kNote ? "note" : "problem");
}

}  // namespace

Findings FindingsOf(const v1::HostSurvey& host) {
  Findings findings;
  for (const v1::Device& device : host.devices()) {
    findings.push_back({kOk, device.name(),
                        absl::StrCat(Describe(device), device.driver().empty() ? "" : "; driver ",
                                     device.driver())});
  }
  for (const DeviceKind& kind : kDeviceKinds) {
    if (const auto why = host.absences().find(kind.name); why != host.absences().end())
      findings.push_back({kNote, why->first, why->second, std::string(kind.driver_fix)});
  }
  findings.push_back(IsolationOf(host));
  return findings;
}

Findings FindingsOf(const v1::ServerDescription& server, const std::string& where) {
  const bool is_same = server.version() == kVersion;
  return {
      {is_same ? kOk : kNote, "server", absl::StrCat(where, ", version ", server.version()),
       is_same ? ""
               : absl::StrCat("this command has version ", kVersion,
                              "; upgrade the older of the two, to have all that the newer does")},
      server.ptxas().empty() ? Finding{kNote, "ptxas",
                                       "the server has none, so a runner's driver compiles each "
                                       "CUDA kernel as it loads",
                                       "for quicker loads, start the server with the CUDA "
                                       "toolkit's ptxas on PATH, or with CUDA_HOME set"}
                             : Finding{kOk, "ptxas", server.ptxas()},
  };
}

Findings FindingsOf(const std::vector<v1::RunnerStatus>& runners) {
  if (runners.empty()) {
    return {{kProblem, "runners", "none is attached, so models compile but do not run",
             "start `tenon runner --server HOST:PORT` on a machine with the devices"}};
  }
  Findings findings;
  for (const v1::RunnerStatus& runner : runners) {
    std::vector<std::string> devices;
    for (const v1::Device& device : runner.devices()) devices.push_back(device.name());
    findings.push_back(
        runner.unhealthy().empty()
            ? Finding{kOk, "runner",
                      absl::StrCat(runner.name(), " offers ", absl::StrJoin(devices, ", "))}
            : Finding{kNote, "runner",
                      absl::StrCat(runner.name(), " takes no work: ", runner.unhealthy()),
                      "read its log, and run `tenon doctor` on its machine"});
  }
  return findings;
}

Report DoctorReport(const Findings& findings) {
  Json list = Json::array();
  Table rows;
  for (const auto& [level, topic, finding, fix] : findings) {
    list.push_back({{"status", NameOf(level)}, {"topic", topic}, {"finding", finding}});
    rows.push_back({NameOf(level), topic, absl::StrReplaceAll(finding, {{"\n", " "}})});
    if (fix.empty()) continue;
    list.back()["fix"] = fix;
    rows.push_back({"", "", "fix: " + fix});
  }
  const auto problems = std::ranges::count(findings, kProblem, &Finding::level);
  return {absl::StrCat(FormatTable(rows),
                       problems == 0 ? "no problems" : Counted(problems, "problem"), "\n"),
          Dump({{"version", kVersion}, {"problems", problems}, {"findings", list}}),
          problems == 0 ? ExitStatus::kDone : ExitStatus::kFarmFault};
}

}  // namespace tenon::cli
