#include "client/cli/bench/suite_report.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/formats/user_file.h"
#include "base/text/job_words.h"
#include "base/text/units.h"
#include "client/cli/bench/report.h"
#include "client/cli/check/result.h"
#include "client/cli/json.h"
#include "client/cli/junit.h"
#include "client/cli/table.h"

namespace tenon::cli {
namespace {

void AddBaseline(const v1::BaselineResult& baseline, Json& json) {
  json.update({{"verdict", NameOf(baseline.verdict())},
               {"ratio", baseline.ratio()},
               {"paired", baseline.unpaired().empty()},
               {"same_artifact", baseline.is_same_artifact()},
               {"comparisons", Json::array()},
               {"kernels", Json::array()}});
  if (!baseline.unpaired().empty()) json["unpaired"] = baseline.unpaired();
  for (const v1::BenchResult& trial : baseline.trials()) {
    const v1::Comparison& found = trial.comparison();
    json["comparisons"].push_back({{"verdict", NameOf(found.verdict())},
                                   {"ratio", found.ratio()},
                                   {"ratio_ci95", {found.ci95_low(), found.ci95_high()}},
                                   {"median_ms", trial.median_ms()},
                                   {"baseline_ms", found.against().median_ms()}});
  }
  for (const v1::KernelChange& cause : baseline.causes()) {
    json["kernels"].push_back({{"kernel", cause.symbol()},
                               {"origin", cause.origin()},
                               {"median_ms", cause.ms()},
                               {"baseline_ms", cause.baseline_ms()}});
  }
}

Json CaseJson(const TimedCase& timed) {
  Json json = {{"name", timed.name},
               {"target", timed.target},
               {"settings", timed.settings},
               {"status", timed.status()},
               {"precision", timed.options.precision.empty() ? "float32" : timed.options.precision},
               {"dims", timed.options.dimensions},
               {"seconds", timed.seconds}};
  if (!timed.known_failure.empty()) json["known_failure"] = timed.known_failure;
  if (!timed.error.ok()) {
    json["message"] = timed.error.message();
    if (!timed.job.empty()) json["job"] = timed.job;
    return json;
  }
  json.update(Json::parse(BenchReport(timed.job, timed.result.execution()).json));
  json["artifact"] = timed.artifact.digest;
  json["artifact_bytes"] = timed.artifact.size;
  if (timed.is_new) json["verdict"] = "new";
  if (timed.result.has_baseline()) AddBaseline(timed.result.baseline(), json);
  return json;
}

// Empty if the case has nothing to be compared with.
std::string VerdictText(const TimedCase& timed) {
  const v1::BenchResult& bench = timed.result.execution().bench();
  if (timed.result.has_baseline()) return Describe(timed.result.baseline());
  if (bench.has_comparison()) return Describe(bench.comparison());
  return timed.is_new ? "new" : "";
}

// What a row of the table has no room for. Each line ends with a line break.
std::string Details(const TimedCase& timed) {
  const v1::Execution& execution = timed.result.execution();
  if (!timed.error.ok()) return "";
  if (!execution.has_bench() || !execution.bench().profile().empty())
    return BenchReport(timed.job, execution).text;
  std::string text;
  for (const v1::KernelChange& cause : timed.result.baseline().causes())
    text += FormatTable({{"", Describe(cause)}});
  return text;
}

Table TableOf(const std::vector<TimedCase>& cases) {
  Table rows = {{"STATUS", "CASE", "TARGET", "SETTINGS", "MEDIAN", "RUNNER", "VERDICT"}};
  for (const TimedCase& timed : cases) {
    const v1::Execution& execution = timed.result.execution();
    rows.push_back({timed.status(), timed.name, timed.target, timed.settings,
                    execution.has_bench() ? FormatMedian(execution.bench()) : "",
                    execution.runner(), VerdictText(timed)});
  }
  for (size_t column = rows[0].size(); column-- > 0;) {
    const auto is_empty = [&](const auto& row) { return row[column].empty(); };
    if (!std::all_of(rows.begin() + 1, rows.end(), is_empty)) continue;
    for (auto& row : rows) row.erase(row.begin() + static_cast<int64_t>(column));
  }
  return rows;
}

}  // namespace

std::string TimedCase::status() const {
  if (!error.ok()) return absl::IsUnimplemented(error) ? "unsupported" : "error";
  if (!result.execution().has_bench()) return "failed";
  const v1::Comparison::Verdict verdict = result.has_baseline()
                                              ? result.baseline().verdict()
                                              : result.execution().bench().comparison().verdict();
  return verdict == v1::Comparison::VERDICT_SLOWER ? "slower" : "passed";
}

// A known failure is one of numerics or of support, and excuses no slowdown.
ExitStatus TimedCase::exit_status() const {
  if (status() == "passed") return ExitStatus::kDone;
  const ExitStatus own = error.ok() ? ExitStatus::kAnswerIsNo : ExitStatusOf(error);
  const bool is_known =
      !known_failure.empty() && status() != "slower" && own != ExitStatus::kFarmFault;
  return is_known ? ExitStatus::kDone : own;
}

Report TimedSuiteReport(const std::vector<TimedCase>& cases, const std::string& list) {
  std::map<std::string, int> counts;
  std::set<ExitStatus> statuses = {ExitStatus::kDone};
  Json rows = Json::array();
  std::string text = FormatTable(TableOf(cases));
  for (const TimedCase& timed : cases) {
    ++counts[timed.status()];
    statuses.insert(timed.exit_status());
    rows.push_back(CaseJson(timed));
    if (const std::string details = Details(timed); !details.empty()) {
      absl::StrAppend(&text, "\n",
                      FormatTable({{NameWith(timed.name, timed.settings), timed.target}}), details);
    }
  }
  Json json;
  for (const char* status : {"passed", "slower", "failed", "unsupported", "error"})
    json[status] = counts[status];
  json[list] = std::move(rows);
  absl::StrAppend(&text, "\n", counts["passed"], " passed, ", counts["slower"], " slower, ",
                  counts["failed"], " failed, ", counts["unsupported"], " unsupported, ",
                  Counted(counts["error"], "error"), "\n");
  // A night that the farm cut short is no answer, whatever its other cases gave.
  if (statuses.contains(ExitStatus::kAnswerIsNo)) statuses.erase(ExitStatus::kInputFault);
  return {text, Dump(json), *statuses.rbegin()};
}

std::string TimedSuiteCsv(const std::vector<TimedCase>& cases) {
  std::set<std::string> dimensions;
  std::vector<Json> rows;
  for (const TimedCase& timed : cases) {
    Json& row = rows.emplace_back(CaseJson(timed));
    for (const auto& [name, size] : timed.options.dimensions)
      row[*dimensions.insert("dim:" + name).first] = size;
    if (const v1::Execution& execution = timed.result.execution(); execution.has_bench()) {
      row["ci95_low_ms"] = execution.bench().ci95_low_ms();
      row["ci95_high_ms"] = execution.bench().ci95_high_ms();
    }
  }
  std::vector<std::string> fields = {"name", "target", "threads", "precision"};
  fields.insert(fields.end(), dimensions.begin(), dimensions.end());
  fields.insert(fields.end(),
                {"status", "median_ms", "ci95_low_ms", "ci95_high_ms", "min_ms", "p95_ms",
                 "samples", "verdict", "ratio", "paired", "runner", "job", "message"});
  return FormatCsv(rows, fields);
}

std::string TimedSuiteJunit(const std::vector<TimedCase>& cases) {
  std::vector<JunitCase> all;
  for (const TimedCase& timed : cases) {
    JunitCase& each =
        all.emplace_back(timed.target, NameWith(timed.name, timed.settings), timed.seconds);
    if (timed.status() == "passed") continue;
    const bool is_known = timed.exit_status() == ExitStatus::kDone;
    each.element = is_known ? "skipped" : (timed.error.ok() ? "failure" : "error");
    each.details = timed.error.ok() ? Details(timed) : std::string(timed.error.message());
    each.message = timed.status() == "slower" ? VerdictText(timed)
                                              : each.details.substr(0, each.details.find('\n'));
    if (is_known) each.message = timed.known_failure;
  }
  return JunitOf(all);
}

absl::StatusOr<std::map<CaseKey, EarlierTiming>> ReadTimings(const std::string& path) {
  TENON_ASSIGN_OR_RETURN(const MappedFile file, OpenUserFile(path));
  std::map<CaseKey, EarlierTiming> timings;
  try {
    const Json report = Json::parse(file.bytes());
    for (const Json& each : report.at(report.contains("results") ? "results" : "cases")) {
      const CaseKey key(each.at("name"), each.at("target"), each.at("settings"));
      if (!each.contains("median_ms")) continue;
      timings[key] = {{each.at("artifact"), each.at("artifact_bytes")}, each.at("median_ms")};
    }
  } catch (const Json::exception& error) {
    return InputError(path, " is no report of `tenon bench FOLDER --json`: ", ReasonOf(error));
  }
  return timings;
}

}  // namespace tenon::cli
