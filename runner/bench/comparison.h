// Which of two models is faster.
//
// Calls in turns cancel the machine's drift. They do not cancel where a load happened to put the
// weights, which is worth a percent or two for as long as that load lasts. So each round loads both
// models afresh and gives one ratio, and the interval is over the rounds.

#ifndef TENON_RUNNER_BENCH_COMPARISON_H_
#define TENON_RUNNER_BENCH_COMPARISON_H_

#include <vector>

#include "runner/bench/sampling.h"

namespace tenon::v1 {
class Comparison;
}  // namespace tenon::v1

namespace tenon::runner {

class Rounds {
 public:
  explicit Rounds(const v1::BenchSettings& settings) : settings_(settings) {}

  // Times two models that have just been loaded.
  absl::Status Add(CallTimer first, CallTimer second);

  int count() const { return static_cast<int>(logarithms_.size()); }
  // `seconds` is the time so far, with that of the loads.
  bool AreEnough(double seconds) const;

  // Of the first model or the second.
  const std::vector<double>& samples(int side) const { return samples_[side]; }

  // Once there are enough. It leaves out the second model's timings.
  v1::Comparison Conclude() const;

 private:
  double MeanLogarithm() const;
  // Half the width of its 95% interval.
  double Reach() const;

  const v1::BenchSettings& settings_;
  std::vector<double> samples_[2];
  std::vector<double> logarithms_;  // Of each round's ratio.
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_BENCH_COMPARISON_H_
