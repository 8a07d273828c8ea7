#include "runner/bench/sampling.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "tenon/v1/job.pb.h"

namespace tenon::runner {
namespace {

// Thousands of times what reading the clock costs.
constexpr double kBatchSeconds = 100e-6;
constexpr int64_t kLargestBatch = 1 << 20;

// The warm-up ends with the first window that is not clearly faster than the one before.
constexpr double kWindowSeconds = 0.02;
constexpr double kClearlyFaster = 0.98;
constexpr double kLongestWarmUp = 2;

constexpr double kDefaultSeconds = 0.5;
constexpr size_t kDefaultSamples = 20;
// After this long, a noisy result stays so.
constexpr double kPatienceSeconds = 5;
// A slow model gets fewer samples. Six are the fewest that give a 95% interval.
constexpr double kLongestForSamples = 10;
constexpr size_t kFewestSamples = 6;

constexpr uint32_t kMostSamples = 10'000'000;
constexpr uint32_t kLongestMs = 600'000;

constexpr double kNoisy = 0.03;
constexpr double kDrifting = 0.05;

double PrecisionOf(const v1::BenchResult& result) {
  return (result.ci95_high_ms() - result.ci95_low_ms()) / 2 / result.median_ms();
}

// The medians of the two halves, the later over the earlier.
double DriftOf(const std::vector<double>& samples) {
  const auto middle = samples.begin() + std::ssize(samples) / 2;
  return Median({middle, samples.end()}) / Median({samples.begin(), middle}) - 1;
}

bool IsEnough(const std::vector<double>& samples, double spent) {
  if (samples.size() < (spent < kLongestForSamples ? kDefaultSamples : kFewestSamples))
    return false;
  return spent >= kPatienceSeconds || (PrecisionOf(Summarize(samples)) <= kWantedPrecision &&
                                       std::abs(DriftOf(samples)) <= kDrifting);
}

}  // namespace

absl::Status CheckEffort(const v1::BenchSettings& settings) {
  if (settings.min_samples() <= kMostSamples && settings.min_time_ms() <= kLongestMs)
    return absl::OkStatus();
  return InputError("a benchmark may ask for at most ", kMostSamples, " samples and ", kLongestMs,
                    " ms");
}

std::optional<bool> MeetsEffort(const v1::BenchSettings& settings, size_t samples, double seconds) {
  if (settings.min_samples() == 0 && settings.min_time_ms() == 0) return std::nullopt;
  return samples >= kMostSamples ||
         (samples >= (settings.min_samples() > 0 ? settings.min_samples() : kFewestSamples) &&
          seconds * kMsPerSecond >= settings.min_time_ms());
}

absl::StatusOr<int64_t> WarmUp(CallTimer timer, const v1::BenchSettings& settings) {
  TENON_RETURN_IF_ERROR(timer(1).status());  // It allocates, and so tells nothing.
  int64_t batch = 1;
  double before = INFINITY;
  for (double spent = 0; spent < kLongestWarmUp;) {
    std::vector<double> window;
    for (const double end = spent + kWindowSeconds; spent < end;) {
      TENON_ASSIGN_OR_RETURN(const Elapsed took, timer(batch));
      spent += std::max(took.calls + took.preparing, kBatchSeconds);
      window.push_back(took.calls / static_cast<double>(batch));
      if (took.calls < kBatchSeconds && batch < kLargestBatch && !settings.cold_caches())
        batch *= 2;
    }
    const double now = Median(window);
    if (now >= kClearlyFaster * before) break;
    before = now;
  }
  return batch;
}

absl::StatusOr<std::vector<double>> Sample(CallTimer timer, const v1::BenchSettings& settings) {
  TENON_ASSIGN_OR_RETURN(const int64_t batch, WarmUp(timer, settings));
  std::vector<double> samples;
  double spent = 0;
  for (double next_look = kDefaultSeconds; samples.size() < kMostSamples;) {
    TENON_ASSIGN_OR_RETURN(const Elapsed took, timer(batch));
    samples.push_back(took.calls / static_cast<double>(batch));
    spent += took.calls + took.preparing;
    if (const std::optional<bool> is_met = MeetsEffort(settings, samples.size(), spent)) {
      if (*is_met) break;
    } else if (spent >= next_look) {
      if (IsEnough(samples, spent)) break;
      next_look = spent + kDefaultSeconds / 10;
    }
  }
  return samples;
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

v1::BenchResult Summarize(std::vector<double> seconds) {
  std::ranges::sort(seconds);
  const auto count = static_cast<double>(seconds.size());
  const auto ms_at_rank = [&](double rank) {
    return seconds[static_cast<size_t>(std::clamp(rank, 1.0, count)) - 1] * kMsPerSecond;
  };
  // The number of samples below the true median is binomial, with deviation sqrt(count) / 2.
  const double middle = (count + 1) / 2;
  const double reach = 1.96 * std::sqrt(count) / 2;

  v1::BenchResult result;
  result.set_samples(seconds.size());
  result.set_min_ms(ms_at_rank(1));
  result.set_median_ms(Median(seconds) * kMsPerSecond);
  result.set_p95_ms(ms_at_rank(std::ceil(count * 95 / 100)));
  result.set_ci95_low_ms(ms_at_rank(std::floor(middle - reach)));
  result.set_ci95_high_ms(ms_at_rank(std::ceil(middle + reach)));
  return result;
}

std::vector<std::string> DoubtsAbout(const std::vector<double>& seconds) {
  std::vector<std::string> doubts;
  if (seconds.size() < kFewestSamples) return doubts;
  if (const double precision = PrecisionOf(Summarize(seconds)); precision > kNoisy)
    doubts.push_back(
        absl::StrFormat("the timings are noisy: the median is known to %.0f%%", 100 * precision));
  if (const double drift = DriftOf(seconds); std::abs(drift) > kDrifting)
    doubts.push_back(
        absl::StrFormat("the time of a call drifted by %+.0f%% during the benchmark", 100 * drift));
  return doubts;
}

}  // namespace tenon::runner
