#include "client/cli/bench/search.h"

#include <cmath>
#include <functional>

#include "base/testing/testing.h"

namespace tenon::cli {
namespace {

// Kernels with one knob, which starts at 1. Each is fastest at 4.
class FakeFarm : public TuningFarm {
 public:
  static std::vector<v1::TunableKernel> Kernels(const std::vector<std::string>& symbols) {
    std::vector<v1::TunableKernel> kernels;
    for (const std::string& symbol : symbols) {
      kernels.emplace_back().mutable_schedule()->set_symbol(symbol);
      v1::Knob& knob = *kernels.back().add_knobs();
      knob.set_name("size");
      knob.set_value(1);
      for (const int64_t option : {1, 2, 3, 4, 5, 6}) knob.add_options(option);
    }
    return kernels;
  }

  static int64_t SizeOf(const v1::KernelSchedule& schedule) {
    return schedule.settings().empty() ? 1 : schedule.settings().at("size");
  }

  bool HasTime() override { return trials_left > 0; }

  absl::StatusOr<Trial> Try(const Schedules& candidate, const Schedules& best) override {
    --trials_left;
    const auto cost = [](const v1::KernelSchedule& each) {
      return 1 + static_cast<double>(std::abs(SizeOf(each) - 4));
    };
    Trial trial;
    for (const auto& [symbol, schedule] : candidate)
      trial.ratio *= trial.kernel_ratios[symbol] = cost(schedule) / cost(best.at(symbol));
    return meddle(candidate, trial);
  }

  absl::Status Keep(const Schedules& schedules) override {
    for (const auto& [symbol, schedule] : schedules) kept[symbol] = SizeOf(schedule);
    return absl::OkStatus();
  }

  int trials_left = 200;
  std::function<absl::StatusOr<Trial>(const Schedules&, Trial)> meddle =
      [](const Schedules&, Trial trial) { return trial; };
  std::map<std::string, int64_t> kept;
};

using Kept = std::map<std::string, int64_t>;

TEST(Search, ClimbsEveryKernelAtOnceAndEndsWhenNothingIsLeft) {
  FakeFarm farm;
  const SearchResult result = Search(FakeFarm::Kernels({"a", "b"}), 0, farm).value();
  EXPECT_EQ(farm.kept, (Kept{{"a", 4}, {"b", 4}}));
  EXPECT_DOUBLE_EQ(result.ratio, 1.0 / 16);
  EXPECT_LE(result.trials, 10);
}

TEST(Search, RejectsWhatIsWrongOrFailsHoweverFast) {
  FakeFarm farm;
  farm.meddle = [](const Schedules& candidate, Trial trial) -> absl::StatusOr<Trial> {
    if (FakeFarm::SizeOf(candidate.at("c")) > 2) return absl::InternalError("it crashed");
    trial.is_right = FakeFarm::SizeOf(candidate.at("a")) < 4;
    return trial;
  };
  EXPECT_EQ(Search(FakeFarm::Kernels({"a", "b", "c"}), 0, farm).value().rejected, 7);
  EXPECT_EQ(farm.kept, (Kept{{"a", 3}, {"b", 4}, {"c", 2}}));
}

TEST(Search, GoesBackIfTheWholeModelIsNoFaster) {
  FakeFarm farm;
  farm.meddle = [](const Schedules&, Trial trial) {
    trial.ratio = 1.01;
    return trial;
  };
  EXPECT_TRUE(Search(FakeFarm::Kernels({"a"}), 0, farm).value().improved.empty());
  EXPECT_EQ(farm.kept, (Kept{{"a", 1}}));
}

TEST(Search, HasKeptItsGainsWhenItIsInterrupted) {
  FakeFarm farm;
  farm.meddle = [&](const Schedules&, Trial trial) -> absl::StatusOr<Trial> {
    if (farm.kept.empty()) return trial;
    return absl::CancelledError();
  };
  EXPECT_TRUE(absl::IsCancelled(Search(FakeFarm::Kernels({"a"}), 0, farm).status()));
  EXPECT_GT(farm.kept["a"], 1);
}

TEST(Search, BlamesAFarmThatFailsEverything) {
  FakeFarm farm;
  farm.meddle = [](const Schedules&, const Trial&) { return absl::UnavailableError("no runner"); };
  EXPECT_TRUE(absl::IsUnavailable(Search(FakeFarm::Kernels({"a", "b"}), 0, farm).status()));
}

}  // namespace
}  // namespace tenon::cli
