#include "runner/executor/benchmark.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "tenon/v1/job.pb.h"

namespace tenon::runner {
namespace {

constexpr double kMsPerSecond = 1e3;

constexpr double kWarmUpSeconds = 0.05;

// Thousands of times what reading the clock costs.
constexpr double kBatchSeconds = 100e-6;
constexpr int64_t kLargestBatch = 1 << 20;

constexpr double kDefaultSeconds = 0.5;
constexpr size_t kDefaultSamples = 20;
// A slow model gets fewer samples by default. Six are the fewest that give a 95% interval.
constexpr double kPatienceSeconds = 10;
constexpr size_t kFewestSamples = 6;

constexpr uint32_t kMostSamples = 10'000'000;
constexpr uint32_t kLongestMs = 600'000;

constexpr int kProfileCalls = 30;
constexpr double kProfileSeconds = 1;

// Warms the model up, and returns the number of calls to time at once.
absl::StatusOr<int64_t> WarmUp(CallTimer timer) {
  TENON_RETURN_IF_ERROR(timer(1).status());  // It allocates, and so tells nothing.
  int64_t batch = 1;
  for (double spent = 0; spent < kWarmUpSeconds && batch < kLargestBatch;) {
    TENON_ASSIGN_OR_RETURN(const double seconds, timer(batch));
    spent += seconds;
    if (seconds < kBatchSeconds) batch *= 2;
  }
  return batch;
}

bool IsEnough(size_t samples, double spent, const v1::BenchSettings& settings) {
  if (samples >= kMostSamples) return true;
  const uint32_t time_ms = settings.min_time_ms();
  if (spent < (time_ms > 0 ? time_ms / kMsPerSecond : kDefaultSeconds)) return false;
  if (settings.min_samples() > 0) return samples >= settings.min_samples();
  return samples >= (spent < kPatienceSeconds ? kDefaultSamples : kFewestSamples);
}

absl::Status AddProfile(Model& model, v1::BenchResult& result) {
  std::vector<LaunchTime> launches;
  std::vector<std::vector<double>> samples;
  double spent = 0;
  for (int call = 0; call < kProfileCalls && spent < kProfileSeconds; ++call) {
    TENON_ASSIGN_OR_RETURN(launches, model.Profile());
    samples.resize(launches.size());
    for (size_t i = 0; i < launches.size(); ++i) {
      samples[i].push_back(launches[i].seconds);
      spent += launches[i].seconds;
    }
  }
  for (size_t i = 0; i < launches.size(); ++i) {
    v1::KernelTime& time = *result.add_profile();
    time.set_symbol(launches[i].kernel->symbol);
    time.set_origin(absl::StrJoin(launches[i].launch->origins, ", "));
    time.set_median_ms(Summarize(std::move(samples[i])).median_ms());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<double>> Sample(CallTimer timer, const v1::BenchSettings& settings) {
  if (settings.min_samples() > kMostSamples || settings.min_time_ms() > kLongestMs) {
    return InputError("a benchmark may ask for at most ", kMostSamples, " samples and ", kLongestMs,
                      " ms");
  }
  TENON_ASSIGN_OR_RETURN(const int64_t batch, WarmUp(timer));
  std::vector<double> samples;
  for (double spent = 0; !IsEnough(samples.size(), spent, settings);) {
    TENON_ASSIGN_OR_RETURN(const double seconds, timer(batch));
    samples.push_back(seconds / static_cast<double>(batch));
    spent += seconds;
  }
  return samples;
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
  result.set_median_ms((ms_at_rank(std::floor(middle)) + ms_at_rank(std::ceil(middle))) / 2);
  result.set_p95_ms(ms_at_rank(std::ceil(count * 95 / 100)));
  result.set_ci95_low_ms(ms_at_rank(std::floor(middle - reach)));
  result.set_ci95_high_ms(ms_at_rank(std::ceil(middle + reach)));
  return result;
}

absl::StatusOr<v1::BenchResult> Benchmark(Model& model, const v1::BenchSettings& settings) {
  TENON_ASSIGN_OR_RETURN(std::vector<double> samples,
                         Sample([&](int64_t calls) { return model.Time(calls); }, settings));
  v1::BenchResult result = Summarize(std::move(samples));
  if (settings.profile()) TENON_RETURN_IF_ERROR(AddProfile(model, result));
  return result;
}

}  // namespace tenon::runner
