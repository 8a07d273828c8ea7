// The search for faster schedules.
//
// Each trial compiles the whole model with one knob turned in every kernel, and profiles it in
// turns with the best so far. So kernels are judged with the caches as the model leaves them, and
// all are searched at once. A gain must show in a second trial too, which has only the promising
// changes.

#ifndef TENON_CLIENT_CLI_BENCH_SEARCH_H_
#define TENON_CLIENT_CLI_BENCH_SEARCH_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tenon/v1/compile.pb.h"

namespace tenon::cli {

// By kernel symbol.
using Schedules = std::map<std::string, v1::KernelSchedule>;

// A model with some schedules, beside the same with others. Ratios are its time over theirs.
struct Trial {
  bool is_right = true;
  double ratio = 1;
  bool is_surely_slower = false;
  std::map<std::string, double> kernel_ratios;
};

// What the search needs of a farm.
class TuningFarm {
 public:
  virtual ~TuningFarm() = default;

  // Whether the budget allows for another trial, beside the last one of the search.
  virtual bool HasTime() = 0;
  virtual absl::StatusOr<Trial> Try(const Schedules& candidate, const Schedules& best) = 0;
  // Stores them for later compiles.
  virtual absl::Status Keep(const Schedules& schedules) = 0;
};

struct SearchResult {
  Schedules improved;  // Those that are kept, and were not before.
  double ratio = 1;
  int trials = 0;
  int candidates = 0;
  int rejected = 0;  // Of those, for wrong outputs or for failing.
};

// Each gain is kept as soon as it is confirmed, so an interrupted search loses little. If in the
// end the whole model is no faster, the schedules that it started with are kept again.
absl::StatusOr<SearchResult> Search(const std::vector<v1::TunableKernel>& kernels, uint64_t seed,
                                    TuningFarm& farm);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_BENCH_SEARCH_H_
