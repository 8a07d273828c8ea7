// The search for faster schedules.
//
// Each trial compiles the whole model with one knob turned in every kernel, and profiles it in
// turns with the best so far. So kernels are judged with the caches as the model leaves them, and
// all are searched at once. A gain must show in a second trial too, which has only the promising
// changes.

#ifndef TENON_SERVER_WORKFLOWS_SCHEDULE_SEARCH_H_
#define TENON_SERVER_WORKFLOWS_SCHEDULE_SEARCH_H_

#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tenon/v1/job.pb.h"

namespace tenon {

// By kernel symbol.
using Schedules = std::map<std::string, v1::KernelSchedule>;

// Two sets of schedules for all of a model's kernels, to be timed in turns.
struct Trial {
  Schedules candidate;
  Schedules best;
};

// What a trial showed. Ratios are the candidate's time over the other's.
struct Measurement {
  bool is_right = true;
  double ratio = 1;
  bool is_surely_slower = false;
  std::map<std::string, double> kernel_ratios;
};

// Call Next and Learn in turns, until Next gives no trial. One seed and the same measurements give
// the same trials.
class ScheduleSearch {
 public:
  ScheduleSearch(const std::vector<v1::TunableKernel>& kernels, uint64_t seed);

  // Without time, it gives only the last trial, which is of all the gains against the start.
  std::optional<Trial> Next(bool has_time);

  // Returns the schedules to keep now. Those are each gain once it is confirmed, so that an
  // interrupted search loses little; or the first ones again, if in the end the model is no faster.
  // A trial that failed counts as a wrong one, unless so many have that the farm is at fault.
  absl::StatusOr<Schedules> Learn(const absl::StatusOr<Measurement>& trial);

  v1::TuneResult result() const;

 private:
  // One kernel's knobs, and what has been tried of them.
  class Climb {
   public:
    explicit Climb(v1::TunableKernel kernel) : kernel_(std::move(kernel)) {}

    // The best schedule with one knob turned, mostly by little. None once all such have been tried.
    std::optional<v1::KernelSchedule> Propose(std::mt19937_64& random);
    void MoveTo(const v1::KernelSchedule& schedule);

   private:
    v1::TunableKernel kernel_;
    std::set<std::map<std::string, int64_t>> tried_;
  };

  enum class Phase : uint8_t { kScreen, kConfirm, kFinal };

  void Propose();
  void Screen(const Measurement& measured);
  Schedules Confirm(const Measurement& measured);

  std::mt19937_64 random_;
  std::map<std::string, Climb> climbs_;
  Schedules start_;
  Schedules improved_;

  Phase phase_ = Phase::kScreen;  // Of the latest trial.
  Schedules changes_;             // That it makes.
  std::vector<Schedules> unscreened_;
  Schedules promising_;
  int failures_in_row_ = 0;
  v1::TuneResult counts_;
};

}  // namespace tenon

#endif  // TENON_SERVER_WORKFLOWS_SCHEDULE_SEARCH_H_
