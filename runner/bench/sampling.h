// Timing a call: warm-up, batching, sampling and the statistics.

#ifndef TENON_RUNNER_BENCH_SAMPLING_H_
#define TENON_RUNNER_BENCH_SAMPLING_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace tenon::v1 {
class BenchResult;
class BenchSettings;
}  // namespace tenon::v1

namespace tenon::runner {

inline constexpr double kMsPerSecond = 1e3;

// Half the width of the interval that sampling aims for, as a share of the result.
inline constexpr double kWantedPrecision = 0.01;

struct Elapsed {
  double calls;
  double preparing = 0;  // Before them, as to empty the caches. It counts only toward patience.
};

// Makes this many calls, and gives the seconds that they took.
using CallTimer = absl::FunctionRef<absl::StatusOr<Elapsed>(int64_t calls)>;

// An input error if the settings ask for too much.
absl::Status CheckEffort(const v1::BenchSettings& settings);

// Whether the settings state a least effort, and if so whether this meets it.
std::optional<bool> MeetsEffort(const v1::BenchSettings& settings, size_t samples, double seconds);

// Calls until the calls stop getting faster. Returns how many to time at once, which is more than 1
// for those that are too short for the clock, unless each must start cold.
absl::StatusOr<int64_t> WarmUp(CallTimer timer, const v1::BenchSettings& settings);

// Samples of the seconds that one call takes, after a warm-up. A sample is a batch's mean.
absl::StatusOr<std::vector<double>> Sample(CallTimer timer, const v1::BenchSettings& settings);

double Median(std::vector<double> values);

// The statistics of at least one sample. The median's interval assumes no distribution.
v1::BenchResult Summarize(std::vector<double> seconds);

// What samples, in the order in which they were taken, show of noise and drift.
std::vector<std::string> DoubtsAbout(const std::vector<double>& seconds);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_BENCH_SAMPLING_H_
