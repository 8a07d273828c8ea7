#include "runner/bench/comparison.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/status.h"
#include "tenon/v1/job.pb.h"

namespace tenon::runner {
namespace {

constexpr double kRoundSeconds = 0.2;
constexpr size_t kMostPairsInRound = 2000;
// An even number, since the models take turns to be loaded first.
constexpr int kFewestRounds = 6;
constexpr double kPatienceSeconds = 20;

// Below this, two builds of one model differ by where their code happens to lie.
constexpr double kLeastDifference = 0.02;

// The 97.5th percentile of Student's t, to 0.5% from five degrees of freedom on.
double StudentsT(double freedom) { return 1.96 + 2.37 / freedom + 3.4 / (freedom * freedom); }

}  // namespace

absl::Status Rounds::Add(CallTimer first, CallTimer second) {
  const CallTimer timers[] = {first, second};
  int64_t batches[2];
  for (const int side : {0, 1}) {
    TENON_ASSIGN_OR_RETURN(batches[side], WarmUp(timers[side], settings_));
  }
  // Strictly in turns, so that each call finds the caches as the other model left them.
  std::vector<double> ratios;
  for (double spent = 0; spent < kRoundSeconds && ratios.size() < kMostPairsInRound;) {
    for (const int side : {count() % 2, 1 - count() % 2}) {
      TENON_ASSIGN_OR_RETURN(const Elapsed took, timers[side](batches[side]));
      samples_[side].push_back(std::max(took.calls / static_cast<double>(batches[side]), 1e-12));
      spent += took.calls + took.preparing;
    }
    ratios.push_back(std::log(samples_[0].back() / samples_[1].back()));
  }
  logarithms_.push_back(Median(ratios));
  return absl::OkStatus();
}

bool Rounds::AreEnough(double seconds) const {
  if (count() < kFewestRounds || count() % 2 != 0) return false;
  return MeetsEffort(settings_, samples_[0].size(), seconds)
      .value_or(Reach() <= kWantedPrecision || seconds >= kPatienceSeconds);
}

double Rounds::MeanLogarithm() const {
  return std::reduce(logarithms_.begin(), logarithms_.end()) / count();
}

double Rounds::Reach() const {
  const double mean = MeanLogarithm();
  double squares = 0;
  for (const double each : logarithms_) squares += (each - mean) * (each - mean);
  return StudentsT(count() - 1) * std::sqrt(squares / (count() - 1) / count());
}

v1::Comparison Rounds::Conclude() const {
  const double mean = MeanLogarithm();
  v1::Comparison comparison;
  comparison.set_rounds(count());
  comparison.set_ratio(std::exp(mean));
  comparison.set_ci95_low(std::exp(mean - Reach()));
  comparison.set_ci95_high(std::exp(mean + Reach()));
  comparison.set_verdict(mean > 0 ? v1::Comparison::VERDICT_SLOWER
                                  : v1::Comparison::VERDICT_FASTER);
  if (std::abs(mean) <= std::max(Reach(), kLeastDifference))
    comparison.set_verdict(v1::Comparison::VERDICT_NO_DIFFERENCE);
  return comparison;
}

}  // namespace tenon::runner
