// What else the host does while a benchmark runs.

#ifndef TENON_RUNNER_BENCH_HOST_LOAD_H_
#define TENON_RUNNER_BENCH_HOST_LOAD_H_

#include <cstdint>
#include <string>
#include <vector>

namespace tenon::runner {

// Running totals. Those that the system does not give stay 0.
struct HostLoad {
  static HostLoad Now();

  // What may have slowed `threads` threads on `cores` usable cores since `start`, for people.
  std::vector<std::string> DisturbancesSince(const HostLoad& start, int threads, int cores) const;

  double seconds = 0;
  int64_t host_cores = 0;
  // These three are in seconds of one core.
  double busy = 0;
  double own = 0;
  double stolen = 0;  // By the hypervisor.
  int64_t quota_stops = 0;
  int64_t heat_stops = 0;
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_BENCH_HOST_LOAD_H_
