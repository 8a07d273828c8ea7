#include "client/cli/admin/report.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "base/text/job_words.h"
#include "base/text/units.h"
#include "client/cli/json.h"
#include "client/cli/table.h"

namespace tenon::cli {
namespace {

using StringMap = google::protobuf::Map<std::string, std::string>;

std::map<std::string, std::string> Sorted(const StringMap& map) { return {map.begin(), map.end()}; }

Json JobJson(const v1::Job& job) {
  Json json = {{"job", job.id()},
               {"state", NameOf(job.state())},
               {"kind", NameOf(job.kind())},
               {"name", job.name()},
               {"tags", Sorted(job.tags())},
               {"submit_time_ms", job.submit_time_ms()}};
  if (job.finish_time_ms() != 0) json["finish_time_ms"] = job.finish_time_ms();
  if (job.differs()) json["differs"] = true;
  if (!job.target().empty()) json["target"] = job.target();
  if (job.median_ms() > 0) json["median_ms"] = job.median_ms();
  if (!job.runner().empty()) json["runner"] = job.runner();
  if (!job.submitter().empty()) json["submitter"] = job.submitter();
  if (!job.group().empty()) json["group"] = job.group();
  if (!job.parent().empty()) json["parent"] = job.parent();
  if (!job.waiting().empty()) json["waiting"] = job.waiting();
  if (job.has_error()) json["message"] = job.error().message();
  return json;
}

std::string FormatJobs(const std::vector<v1::Job>& jobs) {
  Table rows = {
      {"JOB", "KIND", "STATE", "SUBMITTED", "TOOK", "MEDIAN", "TARGET", "RUNNER", "NAME", "TAGS"}};
  for (const v1::Job& job : jobs) {
    const auto took = static_cast<double>(job.finish_time_ms() - job.submit_time_ms());
    rows.push_back(
        {job.id(), NameOf(job.kind()), NameOf(job.state()),
         absl::FormatTime("%Y-%m-%d %H:%M:%S", absl::FromUnixMillis(job.submit_time_ms()),
                          absl::LocalTimeZone()),
         job.finish_time_ms() == 0 ? "" : FormatMilliseconds(std::max(took, 1.0)),
         job.median_ms() > 0 ? FormatMilliseconds(job.median_ms()) : "", BriefTarget(job.target()),
         job.runner(), job.name(), FormatPairs(job.tags())});
  }
  return FormatTable(rows);
}

Json DeviceJson(const v1::Device& device) {
  return {{"name", device.name()},
          {"kind", device.kind()},
          {"architecture", device.architecture()},
          {"model", device.model()},
          {"cores", device.cores()},
          {"memory_bytes", device.memory_bytes()},
          {"features", ArrayOf(device.features())}};
}

}  // namespace

Report JobReport(const v1::Job& job) {
  std::string text = FormatJobs({job});
  if (!job.waiting().empty()) absl::StrAppend(&text, "waiting: ", job.waiting(), "\n");
  if (job.state() == v1::JOB_STATE_FAILED)
    absl::StrAppend(&text, ErrorText(job.error().message()), "\n");
  return {text, Dump(JobJson(job))};
}

Report JobListReport(const std::vector<v1::Job>& jobs) {
  Json list = Json::array();
  for (const v1::Job& job : jobs) list.push_back(JobJson(job));
  return {jobs.empty() ? "no jobs\n" : FormatJobs(jobs), Dump({{"jobs", list}})};
}

Report RunnerListReport(const std::vector<v1::RunnerStatus>& runners) {
  Json list = Json::array();
  Table rows = {{"RUNNER", "DEVICE", "HARDWARE", "JOBS", "ISOLATION", "LABELS"}};
  std::string troubles;
  for (const v1::RunnerStatus& runner : runners) {
    Json names = Json::array(), details = Json::array();
    for (const v1::Device& device : runner.devices()) {
      names.push_back(device.name());
      details.push_back(DeviceJson(device));
      rows.push_back({runner.name(), device.name(), Describe(device),
                      absl::StrCat(runner.jobs_size()),
                      runner.isolation().empty() ? "none" : absl::StrJoin(runner.isolation(), ","),
                      FormatPairs(runner.labels())});
    }
    list.push_back({{"name", runner.name()},
                    {"devices", names},
                    {"labels", Sorted(runner.labels())},
                    {"jobs", ArrayOf(runner.jobs())},
                    {"device_details", details},
                    {"isolation", ArrayOf(runner.isolation())}});
    if (runner.unhealthy().empty()) continue;
    list.back()["unhealthy"] = runner.unhealthy();
    absl::StrAppend(&troubles, runner.name(), " takes no work: ", runner.unhealthy(), "\n");
  }
  return {runners.empty() ? "no runners\n" : FormatTable(rows) + troubles,
          Dump({{"runners", list}})};
}

Report NewTokenReport(const Token& token, const std::string& secret) {
  return {
      secret + "\n",
      Dump(
          {{"name", token.name}, {"role", token.role}, {"group", token.group}, {"token", secret}})};
}

Report TokenListReport(const std::vector<Token>& tokens) {
  Json list = Json::array();
  Table rows = {{"TOKEN", "ROLE", "GROUP"}};
  for (const Token& token : tokens) {
    list.push_back({{"name", token.name}, {"role", token.role}, {"group", token.group}});
    rows.push_back({token.name, token.role, token.group});
  }
  return {tokens.empty() ? "no tokens\n" : FormatTable(rows), Dump({{"tokens", list}})};
}

}  // namespace tenon::cli
