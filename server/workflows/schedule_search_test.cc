#include "server/workflows/schedule_search.h"

#include <cmath>
#include <functional>

#include "base/status.h"
#include "base/testing/testing.h"

namespace tenon {
namespace {

// Kernels with one knob, which starts at 1. Each is fastest at 4.
class FakeFarm {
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

  absl::StatusOr<v1::TuneResult> Search(const std::vector<std::string>& symbols) {
    ScheduleSearch search(Kernels(symbols), 0);
    while (const std::optional<Trial> trial = search.Next(trials_left-- > 0)) {
      TENON_ASSIGN_OR_RETURN(const Schedules schedules, search.Learn(Measure(*trial)));
      for (const auto& [symbol, schedule] : schedules) kept[symbol] = SizeOf(schedule);
    }
    return search.result();
  }

  absl::StatusOr<Measurement> Measure(const Trial& trial) const {
    const auto cost = [](const v1::KernelSchedule& each) {
      return 1 + static_cast<double>(std::abs(SizeOf(each) - 4));
    };
    Measurement measured;
    for (const auto& [symbol, schedule] : trial.candidate)
      measured.ratio *= measured.kernel_ratios[symbol] =
          cost(schedule) / cost(trial.best.at(symbol));
    return meddle(trial.candidate, measured);
  }

  int trials_left = 200;
  std::function<absl::StatusOr<Measurement>(const Schedules&, Measurement)> meddle =
      [](const Schedules&, Measurement trial) { return trial; };
  std::map<std::string, int64_t> kept;
};

using Kept = std::map<std::string, int64_t>;

TEST(ScheduleSearch, ClimbsEveryKernelAtOnceAndEndsWhenNothingIsLeft) {
  FakeFarm farm;
  const v1::TuneResult result = farm.Search({"a", "b"}).value();
  EXPECT_EQ(farm.kept, (Kept{{"a", 4}, {"b", 4}}));
  EXPECT_DOUBLE_EQ(result.ratio(), 1.0 / 16);
  EXPECT_LE(result.trials(), 10);
}

TEST(ScheduleSearch, RejectsWhatIsWrongOrFailsHoweverFast) {
  FakeFarm farm;
  farm.meddle = [](const Schedules& candidate, Measurement trial) -> absl::StatusOr<Measurement> {
    if (FakeFarm::SizeOf(candidate.at("c")) > 2) return absl::InternalError("it crashed");
    trial.is_right = FakeFarm::SizeOf(candidate.at("a")) < 4;
    return trial;
  };
  EXPECT_EQ(farm.Search({"a", "b", "c"}).value().rejected(), 7);
  EXPECT_EQ(farm.kept, (Kept{{"a", 3}, {"b", 4}, {"c", 2}}));
}

TEST(ScheduleSearch, GoesBackIfTheWholeModelIsNoFaster) {
  FakeFarm farm;
  farm.meddle = [](const Schedules&, Measurement trial) {
    trial.ratio = 1.01;
    return trial;
  };
  EXPECT_TRUE(farm.Search({"a"}).value().improved().empty());
  EXPECT_EQ(farm.kept, (Kept{{"a", 1}}));
}

TEST(ScheduleSearch, HasKeptItsGainsWhenItIsInterrupted) {
  FakeFarm farm;
  farm.meddle = [&](const Schedules&, Measurement trial) -> absl::StatusOr<Measurement> {
    if (farm.kept.empty()) return trial;
    return absl::CancelledError();
  };
  EXPECT_TRUE(absl::IsCancelled(farm.Search({"a"}).status()));
  EXPECT_GT(farm.kept["a"], 1);
}

TEST(ScheduleSearch, MakesOnlyTheFinalTrialOnceItsTimeIsUp) {
  FakeFarm farm;
  farm.trials_left = 2;
  const v1::TuneResult result = farm.Search({"a"}).value();
  EXPECT_EQ(result.trials(), 3);
  EXPECT_LT(result.ratio(), 1);
}

TEST(ScheduleSearch, BlamesAFarmThatFailsEverything) {
  FakeFarm farm;
  farm.meddle = [](const Schedules&, const Measurement&) {
    return absl::UnavailableError("no runner");
  };
  EXPECT_TRUE(absl::IsUnavailable(farm.Search({"a", "b"}).status()));
}

}  // namespace
}  // namespace tenon
