#include "client/cli/bench/report.h"

#include <algorithm>
#include <functional>
#include <map>
#include <vector>

#include "absl/strings/str_format.h"
#include "client/cli/check/report.h"
#include "client/cli/json.h"
#include "client/cli/text_layout.h"

namespace tenon::cli {
namespace {

// A kernel's speed, and how near that comes to the limit that binds it.
struct Rates {
  explicit Rates(const v1::KernelTime& launch) {
    if (launch.median_ms() <= 0) return;
    flops = launch.flops() * 1e3 / launch.median_ms();
    bytes = launch.bytes() * 1e3 / launch.median_ms();
    const auto share_of = [](double rate, double peak) { return peak > 0 ? rate / peak : 0; };
    const double of_flops = share_of(flops, launch.peak_flops_per_second());
    const double of_bytes = share_of(bytes, launch.peak_bytes_per_second());
    share = std::max(of_flops, of_bytes);
    bound = of_flops > of_bytes ? "compute" : "memory";
  }

  double flops = 0;
  double bytes = 0;
  double share = 0;  // 0 if it is not known.
  std::string bound;
};

// The slowest comes first.
std::string FormatProfile(const v1::BenchResult& bench) {
  std::vector<v1::KernelTime> launches(bench.profile().begin(), bench.profile().end());
  std::ranges::stable_sort(launches, std::greater(), &v1::KernelTime::median_ms);
  double total = 0;
  for (const v1::KernelTime& launch : launches) total += launch.median_ms();
  const auto billions = [](double rate) {
    return rate > 0 ? absl::StrFormat("%.1f", rate / 1e9) : "-";
  };
  Table rows = {{"TIME", "SHARE", "GFLOP/S", "GB/S", "ROOFLINE", "KERNEL", "COMPUTES"}};
  for (const v1::KernelTime& launch : launches) {
    const Rates rates(launch);
    rows.push_back(
        {FormatMilliseconds(launch.median_ms()),
         absl::StrFormat("%4.1f%%", total > 0 ? 100 * launch.median_ms() / total : 0),
         billions(rates.flops), billions(rates.bytes),
         rates.share > 0 ? absl::StrFormat("%3.0f%% %s", 100 * rates.share, rates.bound) : "-",
         launch.symbol(), launch.origin()});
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

std::string FormatMedian(const v1::BenchResult& bench) {
  return absl::StrCat(FormatMilliseconds(bench.median_ms()),
                      " (95% interval: ", FormatMilliseconds(bench.ci95_low_ms()), " to ",
                      FormatMilliseconds(bench.ci95_high_ms()), ")");
}

std::string VerdictOf(const v1::Comparison& comparison) {
  if (comparison.verdict() == v1::Comparison::VERDICT_FASTER) return "faster";
  return comparison.verdict() == v1::Comparison::VERDICT_SLOWER ? "slower" : "no difference";
}

void AddComparison(const v1::Comparison& comparison, Json& json, Table& rows) {
  json["verdict"] = VerdictOf(comparison);
  json["ratio"] = comparison.ratio();
  json["ratio_ci95"] = {comparison.ci95_low(), comparison.ci95_high()};
  json["rounds"] = comparison.rounds();
  json["outputs_differ"] = comparison.outputs_differ();
  json["against"] = TimingsJson(comparison.against());
  rows.push_back(
      {"against", absl::StrCat(FormatMedian(comparison.against()),
                               comparison.outputs_differ() ? ", with other outputs" : "")});
  rows.push_back(
      {"verdict",
       absl::StrFormat("%s: %.3f times as long (95%% interval: %.3f to %.3f, over %d rounds)",
                       VerdictOf(comparison), comparison.ratio(), comparison.ci95_low(),
                       comparison.ci95_high(), comparison.rounds())});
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
  const char* agreement = execution.check().against_reference() ? "agree with the float64 reference"
                                                                : "are as expected";
  rows.push_back({"outputs", execution.has_check() ? agreement : "not checked"});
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
  if (execution.has_check() && !execution.check().passed()) {
    const Report mismatch = MismatchReport(execution.check());
    const std::string message = "the outputs are wrong, so no time counts";
    json.update({{"message", message}, {"outputs", Json::parse(mismatch.json)}});
    return {absl::StrCat(message, mismatch.text, "  hint: see tenon check, or give --no-check\n"),
            Dump(json), mismatch.exit_status};
  }
  const v1::BenchResult& bench = execution.bench();
  json.update(TimingsJson(bench));
  Table rows = {
      {"median", FormatMedian(bench)},
      {"min", FormatMilliseconds(bench.min_ms())},
      {"p95", FormatMilliseconds(bench.p95_ms())},
      {"samples", absl::StrCat(bench.samples(), bench.cold_caches() ? ", with cold caches" : "")}};
  if (bench.has_comparison()) AddComparison(bench.comparison(), json, rows);
  AddCircumstances(execution, json, rows);
  std::string text = FormatTable(rows);
  if (!bench.profile().empty()) absl::StrAppend(&text, "\n", FormatProfile(bench));
  if (const v1::BenchResult& other = bench.comparison().against(); !other.profile().empty())
    absl::StrAppend(&text, "\nagainst:\n", FormatProfile(other));
  const bool is_slower = bench.comparison().verdict() == v1::Comparison::VERDICT_SLOWER;
  return {text, Dump(json), is_slower ? ExitStatus::kAnswerIsNo : ExitStatus::kDone};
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
  return Dump({{"traceEvents", events}}) + "\n";
}

}  // namespace tenon::cli
