#include <cmath>
#include <ranges>

#include "base/status.h"
#include "base/text/job_words.h"
#include "base/text/units.h"
#include "server/status_page/chart.h"
#include "server/status_page/job_parts.h"
#include "server/status_page/pages.h"

namespace tenon::status_page {
namespace {

constexpr int kBenchmarksShown = 300;
constexpr int kJobsShown = 50;

std::optional<double> PairedRatio(const v1::JobResult& result) {
  const v1::BaselineResult& baseline = result.baseline();
  if (!result.has_baseline() || !baseline.unpaired().empty()) return std::nullopt;
  return baseline.verdict() == v1::Comparison::VERDICT_NO_DIFFERENCE ? 1 : baseline.ratio();
}

// Timings compare only on one device and with one set of settings.
absl::StatusOr<std::map<std::string, Lines>> TimingsByDevice(const JobView& store,
                                                             const std::string& name) {
  TENON_ASSIGN_OR_RETURN(const std::vector<v1::Job> records,
                         store.Benchmarks(name, kBenchmarksShown));
  std::map<std::string, Lines> devices;
  for (const v1::Job& record : records | std::views::reverse) {
    const absl::StatusOr<v1::Job> job = store.Get(record.id());
    const absl::StatusOr<v1::JobSpec> spec = store.SpecOf(record.id());
    if (absl::IsNotFound(spec.status())) continue;  // It has just expired.
    TENON_RETURN_IF_ERROR(job.ok() ? spec.status() : job.status());
    const v1::Execution& execution = job->result().execution();
    const v1::BenchResult& bench = execution.bench();
    if (!execution.has_bench() || !std::isfinite(bench.ci95_high_ms())) continue;
    const v1::Environment& place = bench.environment();
    const std::string device =
        absl::StrCat(execution.device(), " of ", execution.runner(), " (", HardwareOf(place), ")");
    const std::string settings = SettingsOf(*spec);
    devices[device][absl::StrCat(Counted(execution.threads(), "thread"),
                                 settings.empty() ? "" : ", ", settings)]
        .push_back({job->id(),
                    job->submit_time_ms(),
                    bench.median_ms(),
                    bench.ci95_low_ms(),
                    bench.ci95_high_ms(),
                    {job->tags().begin(), job->tags().end()},
                    PairedRatio(job->result())});
  }
  return devices;
}

}  // namespace

absl::StatusOr<std::string> ModelPage(const JobView& store, const std::string& name) {
  v1::ListRequest request;
  request.set_name(name);
  request.set_limit(kJobsShown);
  TENON_ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, store.List(request));
  if (name.empty() || jobs.empty())
    return absl::NotFoundError(absl::StrCat("no job has the name \"", name, "\""));
  TENON_ASSIGN_OR_RETURN(const auto devices, TimingsByDevice(store, name));
  Html charts;
  for (const auto& [device, lines] : devices) charts += Join({Tag("h3", {}, device), Chart(lines)});
  charts += Aside(
      devices.empty()
          ? "No benchmark of this name has given a time."
          : "Each point is a benchmark's median, with its 95% interval, and links to its job. A "
            "dashed line marks a step.");
  return Document(name, Join({Tag("h1", {}, name), Section("timings", "Timings", charts),
                              Section("jobs", "Its newest jobs", JobTable(jobs))}));
}

}  // namespace tenon::status_page
