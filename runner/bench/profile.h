// Each kernel's time, beside what its device could do.

#ifndef TENON_RUNNER_BENCH_PROFILE_H_
#define TENON_RUNNER_BENCH_PROFILE_H_

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "runner/vm/model.h"
#include "tenon/v1/job.pb.h"

namespace tenon::runner {

// The limits of devices, each measured when it is first asked for.
class Roofline {
 public:
  double PeakFlops(Device& device);
  // For data of about this size, which decides the cache that holds it.
  absl::StatusOr<double> Bandwidth(Device& device, double bytes);
  // Likewise for reads alone. On a device that cannot measure those, it is that of a copy.
  absl::StatusOr<double> ReadRate(Device& device, double bytes);
  // No kernel on a GPU does this work in less.
  absl::StatusOr<double> LeastSeconds(Device& device, double flops, double bytes);

 private:
  std::map<Device*, double> flops_;
  std::map<std::pair<Device*, int64_t>, double> bandwidths_;
};

// Gathers the calls of one artifact, over any number of loads.
class Profile {
 public:
  // Takes in one call, and returns its kernels' seconds.
  double Add(const std::vector<LaunchTime>& launches);

  // Without a roofline, it leaves the peaks out.
  absl::Status WriteTo(v1::BenchResult& result, Roofline* roofline) const;

 private:
  struct Entry {
    v1::KernelTime last;
    Device* processor;
    double bytes_of_run;
    double peak_factor;  // Over that of float32.
    std::vector<double> seconds;
  };

  std::map<int64_t, Entry> entries_;  // By the launch's number.
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_BENCH_PROFILE_H_
