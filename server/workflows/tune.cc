#include "server/workflows/tune.h"

#include <functional>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "base/rpc/error_proto.h"
#include "base/status.h"
#include "compiler/driver/tuning_records.h"
#include "server/workflows/schedule_search.h"

namespace tenon {
namespace {

constexpr absl::Duration kDefaultBudget = absl::Minutes(2);
// Of the model's time. A kernel that takes less is not worth a search.
constexpr double kLeastShare = 0.002;

// A kind of layer has the time of every launch that computes a part of one.
std::map<std::string, double> MsByKernel(const v1::BenchResult& bench,
                                         const v1::CompileResult& listing) {
  std::multimap<std::string_view, std::string_view> kinds;  // By a layer's origin.
  for (const v1::TunableKernel& kind : listing.tunable()) {
    for (const std::string& origin : kind.origins())
      kinds.emplace(origin, kind.schedule().symbol());
  }
  std::map<std::string, double> times;
  for (const v1::KernelTime& launch : bench.profile()) {
    std::set<std::string_view> symbols = {launch.symbol()};
    for (const std::string_view origin : absl::StrSplit(launch.origin(), ", ")) {
      for (auto [kind, end] = kinds.equal_range(origin); kind != end; ++kind)
        symbols.insert(kind->second);
    }
    for (const std::string_view symbol : symbols) times[std::string(symbol)] += launch.median_ms();
  }
  return times;
}

std::vector<v1::TunableKernel> WorthTuning(const v1::JobResult& first) {
  std::map<std::string, double> times = MsByKernel(first.execution().bench(), first.compile());
  std::vector<v1::TunableKernel> kernels;
  for (const v1::TunableKernel& kernel : first.compile().tunable()) {
    if (times[kernel.schedule().symbol()] > kLeastShare * first.execution().bench().median_ms())
      kernels.push_back(kernel);
  }
  return kernels;
}

void SetSchedules(v1::CompileSpec& spec, const Schedules& schedules) {
  v1::Tuning& tuning = *spec.mutable_tuning() = {};
  tuning.set_ignores_records(true);
  for (const auto& [symbol, schedule] : schedules) *tuning.add_schedules() = schedule;
}

absl::StatusOr<Measurement> MeasurementOf(const v1::Job& trial, const v1::CompileResult& listing) {
  if (!trial.has_result()) return FromProto(trial.error());
  const v1::BenchResult& bench = trial.result().execution().bench();
  const v1::Comparison& comparison = bench.comparison();
  Measurement measured{bench.has_comparison() && !comparison.outputs_differ(), comparison.ratio(),
                       comparison.ci95_low() > 1};
  std::map<std::string, double> before = MsByKernel(comparison.against(), listing);
  for (const auto& [symbol, ms] : MsByKernel(bench, listing)) {
    if (before[symbol] > 0) measured.kernel_ratios[symbol] = ms / before[symbol];
  }
  return measured;
}

class Tuning final : public Workflow {
 public:
  Tuning(const v1::Job& job, v1::JobSpec spec)
      : bench_(std::move(spec)), seed_(std::hash<std::string>()(job.id())) {
    const auto budget_ms = static_cast<double>(bench_.tune().budget_ms());
    deadline_ = absl::FromUnixMillis(job.submit_time_ms()) +
                (budget_ms == 0 ? kDefaultBudget : absl::Milliseconds(budget_ms));
    bench_.set_kind(v1::JOB_KIND_BENCH);
    bench_.set_timeout_ms(bench_.tune().trial_timeout_ms());
    bench_.clear_tune();
    bench_.clear_against();
    bench_.clear_against_artifact();
    bench_.mutable_bench()->set_profile(true);
    bench_.mutable_bench()->clear_baseline();
  }

  Step Start() override {
    v1::JobSpec first = bench_;
    first.mutable_compile()->mutable_tuning()->set_lists_knobs(true);
    return Step::Child("timing the model", std::move(first));
  }

  Step Continue(const v1::Job& child) override {
    if (!search_) return OnTimed(child);
    if (child.state() == v1::JOB_STATE_CANCELLED) return Step::End(FromProto(child.error()));
    if (child.result().execution().bench().comparison().outputs_inconclusive()) {
      return Step::End(InputError(
          "the outputs are NaN or infinite on these inputs, so every check of a schedule would be "
          "inconclusive; give --input that the model is meant for"));
    }
    const absl::StatusOr<Schedules> kept = search_->Learn(MeasurementOf(child, result_.compile()));
    if (!kept.ok()) return Step::End(kept.status());
    if (child.has_result())
      trial_time_ = absl::Milliseconds(child.finish_time_ms() - child.submit_time_ms());
    Step step = NextTrial(*search_, child);
    step.schedules.set_format_version(kTuningRecordsVersion);
    for (const auto& [symbol, schedule] : *kept) *step.schedules.add_schedules() = schedule;
    return step;
  }

 private:
  Step OnTimed(const v1::Job& first) {
    if (!first.has_result()) return Step::End(FromProto(first.error()));
    result_ = first.result();
    if (!result_.execution().has_bench()) return Step::End(result_);  // Its outputs are wrong.

    // Every trial is for one device, and on it.
    *bench_.mutable_compile()->mutable_targets() = result_.compile().targets();
    bench_.mutable_runner()->set_name(result_.execution().runner());
    bench_.set_name("a tuning trial");  // No part of the model's history.
    // A trial compares its outputs with those of schedules that are already checked.
    bench_.clear_check();
    bench_.mutable_bench()->set_skips_check(true);
    bench_.mutable_bench()->set_min_samples(1);
    return NextTrial(search_.emplace(WorthTuning(result_), seed_), first);
  }

  Step NextTrial(ScheduleSearch& search, const v1::Job& last) {
    // There must be time for this trial and for the final one.
    const absl::Time now = absl::FromUnixMillis(last.finish_time_ms());
    const std::optional<Trial> trial = search.Next(now + 2 * trial_time_ < deadline_);
    *result_.mutable_tune() = search.result();
    if (!trial) return Step::End(result_);
    v1::JobSpec spec = bench_;
    *spec.mutable_against() = spec.compile();
    SetSchedules(*spec.mutable_compile(), trial->candidate);
    SetSchedules(*spec.mutable_against(), trial->best);
    return Step::Child(absl::StrCat("trial ", result_.tune().trials()), std::move(spec));
  }

  v1::JobSpec bench_;
  const uint64_t seed_;
  absl::Time deadline_;
  v1::JobResult result_;
  std::optional<ScheduleSearch> search_;  // Once the model is timed.
  absl::Duration trial_time_;             // Of the last one that gave a result.
};

}  // namespace

std::unique_ptr<Workflow> MakeTuning(const v1::Job& job, v1::JobSpec spec) {
  return std::make_unique<Tuning>(job, std::move(spec));
}

}  // namespace tenon
