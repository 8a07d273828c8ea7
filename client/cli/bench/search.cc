#include "client/cli/bench/search.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>
#include <set>
#include <utility>

#include "base/status.h"

namespace tenon::cli {
namespace {

constexpr double kPromising = 0.97;
constexpr double kConfirmed = 0.98;

// More than the halving of any model takes. The farm is then at fault, and no candidate.
constexpr int kMostFailuresInRow = 12;

// One kernel's knobs, and what has been tried of them.
class Climb {
 public:
  explicit Climb(v1::TunableKernel kernel) : kernel_(std::move(kernel)) {}

  // The best schedule with one knob turned, mostly by little. None once all such have been tried.
  std::optional<v1::KernelSchedule> Propose(std::mt19937_64& random) {
    std::optional<v1::KernelSchedule> nearest;
    double least = INFINITY;
    for (const v1::Knob& knob : kernel_.knobs()) {
      for (const int64_t option : knob.options()) {
        v1::KernelSchedule schedule = kernel_.schedule();
        (*schedule.mutable_settings())[knob.name()] = option;
        if (option == knob.value() || tried_.contains(SettingsOf(schedule))) continue;
        const auto [low, high] = std::minmax({option, knob.value()});
        const auto steps = std::ranges::count_if(
            knob.options(), [&](int64_t each) { return each > low && each < high; });
        const double distance =
            static_cast<double>(steps) + std::uniform_real_distribution(0.0, 2.0)(random);
        if (distance >= least) continue;
        least = distance;
        nearest = std::move(schedule);
      }
    }
    if (nearest) tried_.insert(SettingsOf(*nearest));
    return nearest;
  }

  void MoveTo(const v1::KernelSchedule& schedule) {
    *kernel_.mutable_schedule() = schedule;
    for (v1::Knob& knob : *kernel_.mutable_knobs()) {
      if (schedule.settings().contains(knob.name()))
        knob.set_value(schedule.settings().at(knob.name()));
    }
  }

 private:
  using Settings = std::map<std::string, int64_t>;

  static Settings SettingsOf(const v1::KernelSchedule& schedule) {
    return {schedule.settings().begin(), schedule.settings().end()};
  }

  v1::TunableKernel kernel_;
  std::set<Settings> tried_;
};

Schedules With(Schedules changes, const Schedules& rest) {
  changes.insert(rest.begin(), rest.end());
  return changes;
}

class Searcher {
 public:
  Searcher(const std::vector<v1::TunableKernel>& kernels, uint64_t seed, TuningFarm& farm)
      : farm_(farm), random_(seed) {
    for (const v1::TunableKernel& kernel : kernels) {
      climbs_.emplace(kernel.schedule().symbol(), kernel);
      start_.emplace(kernel.schedule().symbol(), kernel.schedule());
    }
  }

  absl::StatusOr<SearchResult> Run() && {
    while (farm_.HasTime()) {
      Schedules changes;
      for (auto& [symbol, climb] : climbs_) {
        if (std::optional<v1::KernelSchedule> next = climb.Propose(random_))
          changes[symbol] = *std::move(next);
      }
      if (changes.empty()) break;
      result_.candidates += static_cast<int>(changes.size());
      TENON_ASSIGN_OR_RETURN(Schedules promising, Screen(std::move(changes)));
      TENON_RETURN_IF_ERROR(Confirm(std::move(promising)));
    }
    if (result_.improved.empty()) return result_;

    ++result_.trials;
    TENON_ASSIGN_OR_RETURN(const Trial whole, farm_.Try(best(), start_));
    if (whole.is_right && whole.ratio < 1) {
      result_.ratio = whole.ratio;
      return result_;
    }
    result_.improved.clear();
    TENON_RETURN_IF_ERROR(farm_.Keep(start_));
    return result_;
  }

 private:
  Schedules best() const { return With(result_.improved, start_); }

  // A candidate that does not compile, or that crashes, is a wrong one.
  absl::StatusOr<Trial> Try(const Schedules& changes) {
    ++result_.trials;
    absl::StatusOr<Trial> trial = farm_.Try(With(changes, best()), best());
    failures_ = trial.ok() ? 0 : failures_ + 1;
    if (trial.ok() || absl::IsCancelled(trial.status()) || failures_ >= kMostFailuresInRow)
      return trial;
    return Trial{.is_right = false};
  }

  static Schedules Gains(Schedules changes, const Trial& trial, double limit) {
    std::erase_if(changes, [&](const auto& change) {
      return !trial.kernel_ratios.contains(change.first) ||
             trial.kernel_ratios.at(change.first) > limit;
    });
    return changes;
  }

  // The changes that are right and look faster. Wrong ones are found by halving.
  absl::StatusOr<Schedules> Screen(Schedules changes) {
    Schedules promising;
    std::vector<Schedules> groups = {std::move(changes)};
    while (!groups.empty() && farm_.HasTime()) {
      const Schedules group = std::move(groups.back());
      groups.pop_back();
      TENON_ASSIGN_OR_RETURN(const Trial trial, Try(group));
      if (trial.is_right) {
        promising.merge(Gains(group, trial, kPromising));
      } else if (group.size() == 1) {
        ++result_.rejected;
      } else {
        const auto middle = std::next(group.begin(), std::ssize(group) / 2);
        groups.emplace_back(group.begin(), middle);
        groups.emplace_back(middle, group.end());
      }
    }
    return promising;
  }

  absl::Status Confirm(Schedules changes) {
    if (changes.empty() || !farm_.HasTime()) return absl::OkStatus();
    TENON_ASSIGN_OR_RETURN(const Trial trial, Try(changes));
    if (!trial.is_right || trial.is_surely_slower) return absl::OkStatus();
    changes = Gains(std::move(changes), trial, kConfirmed);
    if (changes.empty()) return absl::OkStatus();
    for (const auto& [symbol, schedule] : changes) climbs_.at(symbol).MoveTo(schedule);
    result_.improved = With(changes, result_.improved);
    return farm_.Keep(changes);
  }

  TuningFarm& farm_;
  std::mt19937_64 random_;
  std::map<std::string, Climb> climbs_;
  Schedules start_;
  SearchResult result_;
  int failures_ = 0;
};

}  // namespace

absl::StatusOr<SearchResult> Search(const std::vector<v1::TunableKernel>& kernels, uint64_t seed,
                                    TuningFarm& farm) {
  return Searcher(kernels, seed, farm).Run();
}

}  // namespace tenon::cli
