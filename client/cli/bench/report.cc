#include "client/cli/bench/report.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text/job_words.h"
#include "base/text/units.h"
#include "client/cli/check/report.h"
#include "client/cli/json.h"
#include "client/cli/table.h"

namespace tenon::cli {
namespace {

std::string FormatProfile(const v1::BenchResult& bench) {
  Table rows = {{"TIME", "SHARE", "GFLOP/S", "GB/S", "ROOFLINE", "LAUNCHES", "KERNEL", "COMPUTES"}};
  for (const ProfileLine& line : ProfileOf(bench)) {
    rows.push_back({line.time, absl::StrFormat("%4.1f%%", 100 * line.share), line.gigaflops,
                    line.gigabytes, line.roofline, absl::StrCat(line.launches),
                    line.launch->symbol(), line.computes});
  }
  return FormatTable(rows);
}

Json KernelJson(const v1::KernelTime& launch) {
  const Rates rates(launch);
  Json json = {{"kernel", launch.symbol()},       {"origin", launch.origin()},
               {"median_ms", launch.median_ms()}, {"device", launch.device()},
               {"flops", launch.flops()},         {"bytes", launch.bytes()},
               {"flops_per_second", rates.flops}, {"bytes_per_second", rates.bytes}};
  if (rates.share > 0) {
    json.update({{"roofline_share", rates.share},
                 {"bound", rates.bound},
                 {"peak_flops_per_second", launch.peak_flops_per_second()},
                 {"peak_bytes_per_second", launch.peak_bytes_per_second()}});
  }
  return json;
}

Json TimingsJson(const v1::BenchResult& bench) {
  Json json = {{"samples", bench.samples()},
               {"median_ms", bench.median_ms()},
               {"min_ms", bench.min_ms()},
               {"p95_ms", bench.p95_ms()},
               {"ci95_ms", {bench.ci95_low_ms(), bench.ci95_high_ms()}}};
  for (const v1::KernelTime& launch : bench.profile())
    json["profile"].push_back(KernelJson(launch));
  return json;
}

void AddComparison(const v1::Comparison& comparison, Json& json, Table& rows) {
  json["verdict"] = NameOf(comparison.verdict());
  json["ratio"] = comparison.ratio();
  json["ratio_ci95"] = {comparison.ci95_low(), comparison.ci95_high()};
  json["rounds"] = comparison.rounds();
  json["outputs_differ"] = comparison.outputs_differ();
  json["outputs_inconclusive"] = comparison.outputs_inconclusive();
  json["against"] = TimingsJson(comparison.against());
  rows.push_back({"against", DescribeSecondModel(comparison)});
  rows.push_back({"verdict", Describe(comparison)});
}

// The rows so far are those of a step.
void AddSteps(const v1::BenchResult& bench, Json& json, Table& rows) {
  const v1::StepTimings& steps = bench.steps();
  json["prompt"] = TimingsJson(steps.prompt());
  json["prompt"]["positions"] = steps.prompt_positions();
  json["step"] = {{"median_ms", bench.median_ms()},
                  {"steps", steps.steps()},
                  {"bytes", steps.bytes()},
                  {"bytes_per_second", BytesPerSecondOfStep(bench)},
                  {"peak_bytes_per_second", steps.peak_bytes_per_second()}};
  rows[0] = {"step",
             absl::StrCat(FormatMedian(bench), ", over the ", steps.steps(), " after the prompt")};
  rows.insert(rows.begin(), {"prompt", DescribePrompt(steps)});
  rows.push_back({"reads", DescribeStepReads(bench)});
}

std::string DescribeAgreement(const v1::CheckResult& check) {
  std::string text = "agree with " + NameOfExpected(check);
  if (!check.unchecked().empty())
    absl::StrAppend(&text, "; not compared: ", absl::StrJoin(check.unchecked(), ", "));
  return text;
}

// For a benchmark whose check did not pass.
Report RefusalReport(const v1::CheckResult& check, Json json) {
  const bool is_wrong = std::ranges::any_of(check.outputs(), [](const v1::OutputCheck& output) {
    return !output.passed() && output.verdict() != v1::OutputCheck::VERDICT_INCONCLUSIVE;
  });
  const std::string message = is_wrong ? "the outputs are wrong, so no time counts"
                                       : "the check is inconclusive, so no time counts";
  const Report mismatch = MismatchReport(check);
  json.update({{"message", message}, {"outputs", Json::parse(mismatch.json)}});
  if (check.has_step()) json["differing_step"] = check.step();
  return {absl::StrCat(message, " (against ", NameOfExpected(check), check.has_step() ? ", " : "",
                       DescribeSteps(check), ")", mismatch.text,
                       "  hint: see tenon check, or give --no-check\n"),
          Dump(json), mismatch.exit_status};
}

void AddCircumstances(const v1::Execution& execution, Json& json, Table& rows) {
  const v1::BenchResult& bench = execution.bench();
  const v1::Environment& place = bench.environment();
  json["checked"] = execution.has_check();
  json["cold_caches"] = bench.cold_caches();
  json["warnings"] = ArrayOf(bench.warnings());
  json["environment"] = {{"host", place.host()},           {"system", place.system()},
                         {"processor", place.processor()}, {"gpu", place.gpu()},
                         {"driver", place.driver()},       {"build", place.build()}};
  rows.push_back(
      {"outputs", execution.has_check() ? DescribeAgreement(execution.check()) : "not checked"});
  rows.push_back({"runner", absl::StrCat(execution.runner(), ", ", execution.device(), ", ",
                                         Counted(execution.threads(), "thread"), ", peak memory ",
                                         FormatBytes(execution.peak_resident_bytes()))});
  rows.push_back({"hardware", place.gpu().empty()
                                  ? place.processor()
                                  : absl::StrCat(place.gpu(), ", ", place.driver())});
  for (const std::string& warning : bench.warnings()) rows.push_back({"warning", warning});
}

}  // namespace

Report BenchReport(const std::string& job, const v1::Execution& execution) {
  Json json = ExecutionJson(job, execution);
  if (execution.has_check()) {
    const v1::CheckResult& check = execution.check();
    json["compared_with"] = ComparedWith(check);
    if (!check.unchecked().empty()) json["unchecked"] = ArrayOf(check.unchecked());
    if (!check.passed()) return RefusalReport(check, std::move(json));
  }
  const v1::BenchResult& bench = execution.bench();
  json.update(TimingsJson(bench));
  Table rows = {
      {"median", FormatMedian(bench)},
      {"min", FormatMilliseconds(bench.min_ms())},
      {"p95", FormatMilliseconds(bench.p95_ms())},
      {"samples", absl::StrCat(bench.samples(), bench.cold_caches() ? ", with cold caches" : "")}};
  if (bench.has_comparison()) AddComparison(bench.comparison(), json, rows);
  if (bench.has_steps()) AddSteps(bench, json, rows);
  AddCircumstances(execution, json, rows);
  std::string text = FormatTable(rows);
  if (!bench.profile().empty()) absl::StrAppend(&text, "\n", FormatProfile(bench));
  if (const v1::BenchResult& other = bench.comparison().against(); !other.profile().empty())
    absl::StrAppend(&text, "\nagainst:\n", FormatProfile(other));
  if (const v1::BenchResult& prompt = bench.steps().prompt(); !prompt.profile().empty())
    absl::StrAppend(&text, "\nprompt:\n", FormatProfile(prompt));
  const bool is_slower = bench.comparison().verdict() == v1::Comparison::VERDICT_SLOWER;
  return {text, Dump(json), is_slower ? ExitStatus::kAnswerIsNo : ExitStatus::kDone};
}

Report TuneReport(const std::string& job, const v1::JobResult& result) {
  const v1::Execution& first = result.execution();
  const v1::TuneResult& found = result.tune();
  const double before = first.bench().median_ms();
  Json json = {{"job", job},
               {"runner", first.runner()},
               {"device", first.device()},
               {"threads", first.threads()},
               {"kernels", found.kernels()},
               {"trials", found.trials()},
               {"candidates", found.candidates()},
               {"rejected", found.rejected()},
               {"before_ms", before},
               {"after_ms", before * found.ratio()},
               {"ratio", found.ratio()},
               {"improved", Json::object()}};
  for (const v1::KernelSchedule& schedule : found.improved())
    json["improved"][schedule.symbol()] =
        std::map<std::string, int64_t>(schedule.settings().begin(), schedule.settings().end());
  return {FormatTable({{"time", DescribeTunedTime(result)},
                       {"improved", DescribeImproved(found)},
                       {"tried", DescribeTrials(found)},
                       {"runner", absl::StrCat(first.runner(), ", ", first.device(), ", ",
                                               Counted(first.threads(), "thread"))}}),
          Dump(json)};
}

std::string TraceOf(const v1::BenchResult& bench) {
  Json events = Json::array();
  const auto name = [&](const char* kind, int process, size_t thread, const std::string& text) {
    events.push_back({{"ph", "M"},
                      {"name", kind},
                      {"pid", process},
                      {"tid", thread},
                      {"args", {{"name", text}}}});
  };
  const auto add = [&](const v1::BenchResult& model, int process, const std::string& title) {
    name("process_name", process, 0, title);
    std::map<std::string, size_t> tracks;
    for (const v1::KernelTime& launch : model.profile()) {
      const auto [track, is_new] = tracks.emplace(launch.device(), tracks.size() + 1);
      if (is_new) name("thread_name", process, track->second, launch.device());
      for (const v1::KernelSpan& span : launch.spans()) {
        events.push_back({{"ph", "X"},
                          {"name", launch.symbol()},
                          {"pid", process},
                          {"tid", track->second},
                          {"ts", span.start_ms() * 1e3},
                          {"dur", span.ms() * 1e3},
                          {"args", KernelJson(launch)}});
      }
    }
  };
  add(bench, 1, "model");
  if (bench.has_comparison()) add(bench.comparison().against(), 2, "against");
  if (bench.has_steps()) add(bench.steps().prompt(), 2, "prompt");
  return Dump({{"traceEvents", events}}) + "\n";
}

}  // namespace tenon::cli
