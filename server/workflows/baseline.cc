#include "server/workflows/baseline.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/rpc/error_proto.h"
#include "base/status.h"
#include "server/workflows/kernel_changes.h"

namespace tenon {
namespace {

using v1::Comparison;

constexpr int kMostTrials = 3;
// A ratio above this is worth another trial, even if its interval holds 1.
constexpr double kSuspectRatio = 1.02;
// Medians from two runs must differ by this factor to count.
constexpr double kUnpairedFactor = 1.5;

class BaselineComparison final : public Workflow {
 public:
  BaselineComparison(v1::JobSpec bench, v1::JobResult result)
      : bench_(std::move(bench)), result_(std::move(result)), baseline_(bench_.bench().baseline()) {
    own_ = bench_.has_artifact() ? bench_.artifact() : result_.compile().artifact();
    theirs_.set_digest(baseline_.digest());
    theirs_.set_size(baseline_.size());
  }

  Step Start() override {
    Step step = FirstStep();
    if (bench_.bench().keeps_artifact()) step.baselines = {own_, theirs_};
    return step;
  }

  Step Continue(const v1::Job& child) override {
    if (child.state() == v1::JOB_STATE_CANCELLED) return Step::End(FromProto(child.error()));
    if (!child.has_result()) {
      const absl::Status error = FromProto(child.error());
      return Unpaired(error, "the baseline's artifact cannot be timed: " + child.error().message());
    }
    trials_.push_back(child.result().execution().bench());
    const auto is_suspect = [](const v1::BenchResult& trial) {
      return trial.comparison().ratio() > kSuspectRatio;
    };
    const int64_t slower = Count(Comparison::VERDICT_SLOWER);
    const int64_t left = kMostTrials - std::ssize(trials_);
    if (slower < 2 && slower + left >= 2 && std::ranges::any_of(trials_, is_suspect))
      return Trial();
    return Conclude(slower >= 2);
  }

  Step Refused(const absl::Status& error) override {
    return Unpaired(error, absl::IsFailedPrecondition(error)
                               ? "the server no longer has the baseline's artifact"
                               : error.message());
  }

 private:
  // A fault of the farm's leaves no verdict at all.
  Step Unpaired(const absl::Status& error, std::string_view reason) {
    if (!trials_.empty() || !(IsInputFault(error) || absl::IsFailedPrecondition(error)))
      return Step::End(error);
    verdict().set_unpaired(reason);
    const double ratio = result_.execution().bench().median_ms() / baseline_.median_ms();
    verdict().set_ratio(ratio);
    verdict().set_verdict(ratio > kUnpairedFactor       ? Comparison::VERDICT_SLOWER
                          : ratio < 1 / kUnpairedFactor ? Comparison::VERDICT_FASTER
                                                        : Comparison::VERDICT_NO_DIFFERENCE);
    return Step::End(result_);
  }

  v1::BaselineResult& verdict() { return *result_.mutable_baseline(); }

  int64_t Count(Comparison::Verdict verdict) const {
    return std::ranges::count(trials_, verdict,
                              [](const auto& trial) { return trial.comparison().verdict(); });
  }

  Step FirstStep() {
    if (!bench_.bench().has_baseline()) return Step::End(result_);
    if (own_.digest() != theirs_.digest()) return Trial();
    verdict().set_verdict(Comparison::VERDICT_NO_DIFFERENCE);
    verdict().set_ratio(1);
    verdict().set_is_same_artifact(true);
    return Step::End(result_);
  }

  Step Trial() const {
    v1::JobSpec trial = bench_;
    trial.set_name("a comparison with a baseline");  // No part of the model's history.
    *trial.mutable_artifact() = own_;
    *trial.mutable_against_artifact() = theirs_;
    trial.mutable_runner()->set_name(result_.execution().runner());
    trial.set_detached(false);  // That runner may lack what the baseline needs.
    trial.clear_check();
    v1::BenchSettings& settings = *trial.mutable_bench() = {};
    settings.set_cold_caches(bench_.bench().cold_caches());
    settings.set_skips_check(true);
    settings.set_profile(true);
    return Step::Child(trials_.empty() ? "timing the baseline" : "confirming", std::move(trial));
  }

  Step Conclude(bool is_slower) {
    std::vector<double> ratios;
    for (const v1::BenchResult& trial : trials_) {
      ratios.push_back(trial.comparison().ratio());
      v1::BenchResult& brief = *verdict().add_trials() = trial;
      brief.clear_profile();
      brief.mutable_comparison()->mutable_against()->clear_profile();
    }
    std::ranges::sort(ratios);
    verdict().set_ratio((ratios[ratios.size() / 2] + ratios[(ratios.size() - 1) / 2]) / 2);
    const bool is_faster = Count(Comparison::VERDICT_FASTER) == std::ssize(trials_);
    verdict().set_verdict(is_slower   ? Comparison::VERDICT_SLOWER
                          : is_faster ? Comparison::VERDICT_FASTER
                                      : Comparison::VERDICT_NO_DIFFERENCE);
    if (!is_slower) return Step::End(result_);
    for (v1::KernelChange& cause : CausesOfSlowdown(trials_))
      *verdict().add_causes() = std::move(cause);
    return Step::End(result_);
  }

  const v1::JobSpec bench_;
  v1::JobResult result_;
  const v1::Baseline baseline_;
  v1::BlobRef own_;  // The two artifacts.
  v1::BlobRef theirs_;
  std::vector<v1::BenchResult> trials_;
};

}  // namespace

bool InvolvesBaseline(const v1::JobSpec& spec, const v1::JobResult& result) {
  return spec.kind() == v1::JOB_KIND_BENCH && result.execution().has_bench() &&
         (spec.bench().has_baseline() || spec.bench().keeps_artifact());
}

std::unique_ptr<Workflow> MakeBaselineComparison(v1::JobSpec bench, const v1::JobResult& result) {
  return std::make_unique<BaselineComparison>(std::move(bench), result);
}

}  // namespace tenon
