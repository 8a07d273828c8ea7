#include "server/workflows/schedule_search.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tenon {
namespace {

// The most that a kernel's time may be, as a share of its time before.
constexpr double kPromising = 0.97;
constexpr double kConfirmed = 0.98;

// More than the bisection of any model takes. The farm is then at fault, and no candidate.
constexpr int kMostFailuresInRow = 12;

std::map<std::string, int64_t> SettingsOf(const v1::KernelSchedule& schedule) {
  return {schedule.settings().begin(), schedule.settings().end()};
}

Schedules With(Schedules changes, const Schedules& rest) {
  changes.insert(rest.begin(), rest.end());
  return changes;
}

Schedules Gains(Schedules changes, const Measurement& measured, double limit) {
  std::erase_if(changes, [&](const auto& change) {
    return !measured.kernel_ratios.contains(change.first) ||
           measured.kernel_ratios.at(change.first) > limit;
  });
  return changes;
}

}  // namespace

std::optional<v1::KernelSchedule> ScheduleSearch::Climb::Propose(std::mt19937_64& random) {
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

void ScheduleSearch::Climb::MoveTo(const v1::KernelSchedule& schedule) {
  *kernel_.mutable_schedule() = schedule;
  for (v1::Knob& knob : *kernel_.mutable_knobs()) {
    if (schedule.settings().contains(knob.name()))
      knob.set_value(schedule.settings().at(knob.name()));
  }
}

ScheduleSearch::ScheduleSearch(const std::vector<v1::TunableKernel>& kernels, uint64_t seed)
    : random_(seed) {
  for (const v1::TunableKernel& kernel : kernels) {
    climbs_.emplace(kernel.schedule().symbol(), kernel);
    start_.emplace(kernel.schedule().symbol(), kernel.schedule());
  }
  counts_.set_kernels(kernels.size());
  counts_.set_ratio(1);
}

std::optional<Trial> ScheduleSearch::Next(bool has_time) {
  if (phase_ == Phase::kFinal) return std::nullopt;
  if (has_time && unscreened_.empty() && promising_.empty()) Propose();
  Schedules best = With(improved_, start_);
  if (has_time && !unscreened_.empty()) {
    phase_ = Phase::kScreen;
    changes_ = std::move(unscreened_.back());
    unscreened_.pop_back();
  } else if (has_time && !promising_.empty()) {
    phase_ = Phase::kConfirm;
    changes_ = std::exchange(promising_, {});
  } else {
    phase_ = Phase::kFinal;
    if (improved_.empty()) return std::nullopt;
    changes_ = improved_;
    best = start_;
  }
  counts_.set_trials(counts_.trials() + 1);
  return Trial{With(changes_, best), best};
}

absl::StatusOr<Schedules> ScheduleSearch::Learn(const absl::StatusOr<Measurement>& trial) {
  failures_in_row_ = trial.ok() ? 0 : failures_in_row_ + 1;
  if (!trial.ok() && (phase_ == Phase::kFinal || failures_in_row_ >= kMostFailuresInRow))
    return trial.status();
  const Measurement measured = trial.value_or(Measurement{.is_right = false});
  switch (phase_) {
    case Phase::kScreen:
      Screen(measured);
      return Schedules();
    case Phase::kConfirm:
      return Confirm(measured);
    case Phase::kFinal:
      if (measured.is_right && measured.ratio < 1) {
        counts_.set_ratio(measured.ratio);
        return Schedules();
      }
      improved_.clear();
      return start_;
  }
}

v1::TuneResult ScheduleSearch::result() const {
  v1::TuneResult result = counts_;
  for (const auto& [symbol, schedule] : improved_) *result.add_improved() = schedule;
  return result;
}

void ScheduleSearch::Propose() {
  Schedules changes;
  for (auto& [symbol, climb] : climbs_) {
    if (std::optional<v1::KernelSchedule> next = climb.Propose(random_))
      changes[symbol] = *std::move(next);
  }
  counts_.set_candidates(counts_.candidates() + changes.size());
  if (!changes.empty()) unscreened_.push_back(std::move(changes));
}

// Wrong changes are found by bisection.
void ScheduleSearch::Screen(const Measurement& measured) {
  if (measured.is_right) {
    promising_.merge(Gains(changes_, measured, kPromising));
  } else if (changes_.size() == 1) {
    counts_.set_rejected(counts_.rejected() + 1);
  } else {
    const auto middle = std::next(changes_.begin(), std::ssize(changes_) / 2);
    unscreened_.emplace_back(changes_.begin(), middle);
    unscreened_.emplace_back(middle, changes_.end());
  }
}

Schedules ScheduleSearch::Confirm(const Measurement& measured) {
  if (!measured.is_right || measured.is_surely_slower) return {};
  Schedules gains = Gains(changes_, measured, kConfirmed);
  for (const auto& [symbol, schedule] : gains) climbs_.at(symbol).MoveTo(schedule);
  improved_ = With(gains, improved_);
  return gains;
}

}  // namespace tenon
