// The clocks here are made up, so no test depends on the machine's speed.

#include <cmath>
#include <numeric>
#include <random>

#include "base/testing/testing.h"
#include "runner/bench/comparison.h"
#include "runner/bench/host_load.h"
#include "runner/bench/profile.h"
#include "runner/bench/sampling.h"
#include "runner/devices/cuda/management.h"
#include "tenon/v1/job.pb.h"

namespace tenon::runner {
namespace {

using ::testing::DoubleEq;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

// Samples a pretended model, under a clock that takes 40 ns to read.
std::vector<double> SampleCallsOf(double seconds, const v1::BenchSettings& settings = {}) {
  const auto timer = [&](int64_t calls) {
    return Elapsed{40e-9 + seconds * static_cast<double>(calls)};
  };
  return Sample(timer, settings).value();
}

TEST(Sample, BatchesTinyCallsSoThatTheClockDoesNotCount) {
  EXPECT_THAT(SampleCallsOf(1e-8), Each(testing::DoubleNear(1e-8, 1e-11)));
}

TEST(Sample, BoundsItsEffortUnlessAskedForMore) {
  EXPECT_THAT(SampleCallsOf(0.1), SizeIs(20));
  EXPECT_THAT(SampleCallsOf(60), SizeIs(6));
  v1::BenchSettings settings;
  settings.set_min_samples(30);
  EXPECT_THAT(SampleCallsOf(60, settings), SizeIs(30));
  settings.set_min_time_ms(10'000);
  EXPECT_THAT(SampleCallsOf(0.1, settings), SizeIs(100));
}

TEST(Summarize, GivesOrderStatistics) {
  std::vector<double> seconds(100);
  std::iota(seconds.rbegin(), seconds.rend(), 1);
  const v1::BenchResult result = Summarize(seconds);
  EXPECT_EQ(result.min_ms(), 1000);
  EXPECT_EQ(result.median_ms(), 50'500);
  EXPECT_EQ(result.p95_ms(), 95'000);
  EXPECT_EQ(result.ci95_low_ms(), 40'000);  // The ranks of the binomial table.
  EXPECT_EQ(result.ci95_high_ms(), 61'000);
  EXPECT_THAT(Summarize({0.002}).ci95_high_ms(), DoubleEq(2));
}

TEST(Sample, WarmsUpUntilCallsStopGettingFaster) {
  double seconds = 0.1;
  const auto timer = [&](int64_t) { return Elapsed{seconds = std::max(seconds * 0.9, 0.01)}; };
  EXPECT_THAT(Sample(timer, {}).value(), Each(0.01));
}

TEST(Sample, TimesColdCallsOneByOne) {
  v1::BenchSettings settings;
  settings.set_cold_caches(true);
  const auto timer = [](int64_t calls) { return Elapsed{calls == 1 ? 1e-6 : 1e-7, 0.1}; };
  EXPECT_EQ(Sample(timer, settings).value(), std::vector<double>(20, 1e-6));
}

TEST(Sample, GoesOnWhileItsIntervalIsWideAndSaysIfItStaysSo) {
  std::mt19937 engine(0);
  const auto with_noise = [&](double deviation) {
    std::lognormal_distribution<double> noise(0, deviation);
    return Sample([&](int64_t) { return Elapsed{0.01 * noise(engine)}; }, {}).value();
  };
  const std::vector<double> quiet = with_noise(0.005);
  EXPECT_LE(quiet.size(), 51);
  EXPECT_THAT(DoubtsAbout(quiet), IsEmpty());
  const v1::BenchResult busy = Summarize(with_noise(0.06));
  EXPECT_GT(busy.samples(), 100);
  EXPECT_LE(busy.ci95_high_ms() - busy.ci95_low_ms(), 0.02 * busy.median_ms());
  EXPECT_THAT(DoubtsAbout(with_noise(0.8)), testing::Contains(HasSubstr("noisy")));
  EXPECT_THAT(DoubtsAbout({1, 1, 1, 1.2, 1.2, 1.2}),
              testing::Contains(HasSubstr("drifted by +20%")));
}

// How many of 200 comparisons give this verdict, on a machine that drifts, is interrupted, and
// favours one load over another.
int CountVerdicts(double ratio, v1::Comparison::Verdict verdict) {
  std::mt19937 engine(0);
  const auto noise = [&](double deviation) {
    return std::lognormal_distribution(0.0, deviation)(engine);
  };
  const v1::BenchSettings settings;
  int count = 0;
  for (int comparison = 0; comparison < 200; ++comparison) {
    double clock = 0;
    const auto load = [&](double seconds) {
      return [&, own = seconds * noise(0.02)](int64_t) {
        const double took =
            own * noise(0.05) * (1 + 0.2 * std::sin(clock)) * (engine() % 20 == 0 ? 3 : 1);
        clock += took;
        return Elapsed{took};
      };
    };
    Rounds rounds(settings);
    while (!rounds.AreEnough(clock))
      EXPECT_THAT(rounds.Add(load(0.01 * ratio), load(0.01)), IsOk());
    count += rounds.Conclude().verdict() == verdict ? 1 : 0;
  }
  return count;
}

TEST(Rounds, FindASmallDifferenceAndRarelyInventOne) {
  EXPECT_GE(CountVerdicts(1, v1::Comparison::VERDICT_NO_DIFFERENCE), 190);
  EXPECT_GE(CountVerdicts(1.05, v1::Comparison::VERDICT_SLOWER), 190);
  EXPECT_GE(CountVerdicts(0.95, v1::Comparison::VERDICT_FASTER), 190);
}

// It copies a terabyte a second, does 1e13 operations in float32, and has a cache of 50 MB.
class PretendedGpu : public Device {
 public:
  PretendedGpu() { description_.set_last_cache_bytes(50'000'000); }

  const v1::Device& description() const override { return description_; }
  absl::StatusOr<DeviceMemory> Allocate(int64_t bytes) override {
    return DeviceMemory(new std::byte[bytes], std::default_delete<std::byte[]>());
  }
  absl::Status CopyToDevice(std::string_view /*from*/, std::byte* /*to*/) override { return {}; }
  absl::Status CopyToHost(const std::byte* /*from*/, std::span<char> /*to*/) override { return {}; }
  absl::Status Zero(std::byte* /*start*/, int64_t /*bytes*/) override { return {}; }
  absl::Status CopyWithin(const std::byte* /*from*/, std::byte* /*to*/, int64_t bytes) override {
    seconds_ += 2 * static_cast<double>(bytes) / 1e12;
    return {};
  }
  absl::StatusOr<std::unique_ptr<Library>> Load(std::string_view /*code*/) override {
    return nullptr;
  }
  absl::StatusOr<std::optional<BadIndex>> Synchronize() override { return std::nullopt; }
  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> work) override {
    seconds_ = 0;
    work().IgnoreError();
    return seconds_;
  }
  double MeasurePeakFlops() override { return 1e13; }

 private:
  v1::Device description_;
  double seconds_ = 0;
};

TEST(Roofline, AllowsForTensorCoresAndTheCache) {
  PretendedGpu gpu;
  Roofline roofline;
  EXPECT_DOUBLE_EQ(*roofline.LeastSeconds(gpu, 32e10, 1e6), 1e-3);
  EXPECT_DOUBLE_EQ(*roofline.LeastSeconds(gpu, 0, 40e6), 0);
  EXPECT_DOUBLE_EQ(*roofline.LeastSeconds(gpu, 1e6, 175e6), 1e-4);
}

TEST(HostLoad, NamesWhatTookTheProcessor) {
  const auto after = [](HostLoad load, int threads) {
    load.seconds = 2;
    return load.DisturbancesSince({}, threads, 4);
  };
  EXPECT_THAT(after({.host_cores = 4, .busy = 8, .own = 8}, 4), IsEmpty());
  EXPECT_THAT(after({.host_cores = 4, .busy = 4, .own = 2}, 1), IsEmpty());
  EXPECT_THAT(after({.host_cores = 4, .busy = 8, .own = 6}, 4),
              ElementsAre("other processes used 1.0 of the host's 4 cores"));
  EXPECT_THAT(after({.stolen = 2, .quota_stops = 1, .heat_stops = 1}, 5),
              ElementsAre(HasSubstr("5 threads"), HasSubstr("quota"), HasSubstr("heat"),
                          HasSubstr("took 20%")));
  EXPECT_GT(HostLoad::Now().busy, 0);
}

TEST(Management, NamesOtherProcessesAndThrottling) {
  static uint32_t processes;
  static uint64_t reasons;
  const cuda::Management management{
      .find_device = [](const char* bus, void**) { return std::string_view(bus) == "0:1" ? 0 : 6; },
      .list_processes =
          [](void*, uint32_t* count, cuda::Management::Process*) {
            *count = processes;
            return 0;
          },
      .get_throttle_reasons =
          [](void*, uint64_t* found) {
            *found = reasons;
            return 0;
          }};
  processes = 1;
  reasons = 0x1;  // It is idle.
  EXPECT_THAT(management.DisturbancesOf("0:1"), IsEmpty());
  processes = 3;
  reasons = 0x48;
  EXPECT_THAT(management.DisturbancesOf("0:1"),
              ElementsAre(HasSubstr("use the GPU: 2"), HasSubstr("for heat")));
  EXPECT_THAT(management.DisturbancesOf("0:2"), IsEmpty());
}

}  // namespace
}  // namespace tenon::runner
