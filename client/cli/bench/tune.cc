#include "client/cli/bench/tune.h"

#include <algorithm>
#include <filesystem>
#include <random>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/text/units.h"
#include "client/cli/bench/report.h"
#include "client/cli/bench/search.h"
#include "client/cli/json.h"
#include "client/cli/table.h"
#include "client/cli/tensor_arguments.h"

namespace tenon::cli {
namespace {

// The lowest that holds what a search finds, so that every server takes it.
constexpr uint32_t kRecordsVersion = 1;

std::map<std::string, double> MsByKernel(const v1::BenchResult& bench) {
  std::map<std::string, double> times;
  for (const v1::KernelTime& launch : bench.profile()) times[launch.symbol()] += launch.median_ms();
  return times;
}

void SetSchedules(v1::CompileSpec& spec, const Schedules& schedules) {
  v1::Tuning& tuning = *spec.mutable_tuning() = {};
  tuning.set_ignores_records(true);
  for (const auto& [symbol, schedule] : schedules) *tuning.add_schedules() = schedule;
}

// Trials as benchmark jobs.
class JobTrials final : public TuningFarm {
 public:
  JobTrials(Farm& farm, v1::JobSpec spec, absl::Time deadline)
      : farm_(farm), spec_(std::move(spec)), deadline_(deadline) {
    spec_.set_name("a tuning trial");  // No part of the model's history.
    spec_.mutable_bench()->set_profile(true);
    // The first job has checked what they compare with.
    spec_.mutable_bench()->set_skips_check(true);
    spec_.mutable_bench()->set_min_samples(1);
  }

  bool HasTime() override { return absl::Now() + 2 * last_trial_ < deadline_; }

  // Whether a trial's outputs could not tell a right schedule from a wrong one.
  bool is_inconclusive() const { return is_inconclusive_; }

  absl::StatusOr<Trial> Try(const Schedules& candidate, const Schedules& best) override {
    const absl::Time start = absl::Now();
    farm_.progress().Begin(absl::StrCat("trial ", ++trials_));
    v1::JobSpec spec = spec_;
    *spec.mutable_against() = spec.compile();
    SetSchedules(*spec.mutable_compile(), candidate);
    SetSchedules(*spec.mutable_against(), best);
    TENON_ASSIGN_OR_RETURN(const std::string job, farm_.Submit(spec));
    TENON_ASSIGN_OR_RETURN(const v1::JobResult result, farm_.Wait(job));
    last_trial_ = absl::Now() - start;

    const v1::Comparison& comparison = result.execution().bench().comparison();
    if (comparison.outputs_inconclusive()) {
      // As a cancellation, it ends the search. Any other error only rejects this candidate.
      is_inconclusive_ = true;
      return absl::CancelledError();
    }
    Trial trial{!comparison.outputs_differ(), comparison.ratio(), comparison.ci95_low() > 1};
    std::map<std::string, double> before = MsByKernel(comparison.against());
    for (const auto& [symbol, ms] : MsByKernel(result.execution().bench())) {
      if (before[symbol] > 0) trial.kernel_ratios[symbol] = ms / before[symbol];
    }
    return trial;
  }

  absl::Status Keep(const Schedules& schedules) override {
    v1::TuningRecords records;
    records.set_format_version(kRecordsVersion);
    for (const auto& [symbol, schedule] : schedules) *records.add_schedules() = schedule;
    TENON_ASSIGN_OR_RETURN(const Client* client, farm_.client());
    return client->KeepSchedules(records);
  }

 private:
  Farm& farm_;
  v1::JobSpec spec_;
  absl::Time deadline_;
  absl::Duration last_trial_;
  int trials_ = 0;
  bool is_inconclusive_ = false;
};

// Those that take a part of the time that is worth a search.
std::vector<v1::TunableKernel> WorthTuning(const v1::JobResult& first) {
  constexpr double kLeastShare = 0.002;
  std::map<std::string, double> times = MsByKernel(first.execution().bench());
  std::vector<v1::TunableKernel> kernels;
  for (const v1::TunableKernel& kernel : first.compile().tunable()) {
    if (times[kernel.schedule().symbol()] > kLeastShare * first.execution().bench().median_ms())
      kernels.push_back(kernel);
  }
  return kernels;
}

Report TuneReport(const v1::Execution& first, size_t kernels, const SearchResult& found) {
  const double before = first.bench().median_ms();
  Json json = {
      {"runner", first.runner()},   {"device", first.device()},  {"threads", first.threads()},
      {"kernels", kernels},         {"trials", found.trials},    {"candidates", found.candidates},
      {"rejected", found.rejected}, {"before_ms", before},       {"after_ms", before * found.ratio},
      {"ratio", found.ratio},       {"improved", Json::object()}};
  for (const auto& [symbol, schedule] : found.improved)
    json["improved"][symbol] =
        std::map<std::string, int64_t>(schedule.settings().begin(), schedule.settings().end());
  const std::string time = found.improved.empty()
                               ? absl::StrCat(FormatMilliseconds(before), ", as before")
                               : absl::StrFormat("%s, from %s (%.3f times as long)",
                                                 FormatMilliseconds(before * found.ratio),
                                                 FormatMilliseconds(before), found.ratio);
  return {FormatTable({{"time", time},
                       {"improved",
                        absl::StrCat(found.improved.size(), " of ", Counted(kernels, "kernel"))},
                       {"tried", absl::StrCat(Counted(found.candidates, "schedule"), " in ",
                                              Counted(found.trials, "trial"), "; ", found.rejected,
                                              " rejected")},
                       {"runner", absl::StrCat(first.runner(), ", ", first.device(), ", ",
                                               Counted(first.threads(), "thread"))}}),
          Dump(json)};
}

}  // namespace

absl::StatusOr<Report> Tune(const Arguments& arguments, Farm& farm) {
  const absl::Time deadline = absl::Now() + arguments.budget;
  const std::string& path = arguments.models[0];
  farm.progress().Begin(std::filesystem::path(path).filename());
  TENON_ASSIGN_OR_RETURN(const MetaTable meta, ReadMeta(arguments.meta, arguments.models));
  TENON_ASSIGN_OR_RETURN(const Model model, LoadModel(path, meta));
  if (model.source == nullptr)
    return InputError(path, " is already compiled; tune the model that it was compiled from");

  JobRequest request = arguments.request;
  request.kind = JobKind::kBench;
  request.profile = true;
  TENON_ASSIGN_OR_RETURN(request.inputs, ReadInputs(arguments.input_files, model,
                                                    farm.PlanWithShapes(model, request)));
  TENON_ASSIGN_OR_RETURN(const Client* client, farm.client());
  TENON_ASSIGN_OR_RETURN(v1::JobSpec spec, client->Upload(model, request));
  spec.mutable_compile()->mutable_tuning()->set_lists_knobs(true);
  TENON_ASSIGN_OR_RETURN(const std::string job, farm.Submit(spec));
  TENON_ASSIGN_OR_RETURN(const v1::JobResult first, farm.Wait(job));
  if (!first.execution().has_bench()) return BenchReport(job, first.execution());

  // Every trial is for one device, and on it.
  *spec.mutable_compile()->mutable_targets() = first.compile().targets();
  spec.mutable_runner()->set_name(first.execution().runner());
  JobTrials trials(farm, std::move(spec), deadline);
  const std::vector<v1::TunableKernel> kernels = WorthTuning(first);
  // A new seed, so that a second search tries other things first.
  const absl::StatusOr<SearchResult> found = Search(kernels, std::random_device()(), trials);
  if (trials.is_inconclusive()) {
    return InputError(
        "the outputs are NaN or infinite on these inputs, so every check of a schedule would be "
        "inconclusive; give --input that the model is meant for");
  }
  TENON_RETURN_IF_ERROR(found.status());
  return TuneReport(first.execution(), kernels.size(), *found);
}

}  // namespace tenon::cli
