#include "runner/bench/profile.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "runner/bench/sampling.h"
#include "tenon/v1/target.pb.h"

namespace tenon::runner {
namespace {

constexpr double kSmallestCopy = 16 << 10;
constexpr double kLargestCopy = 256 << 20;
constexpr int64_t kBytesOfAttempt = 16 << 20;
constexpr int kAttempts = 5;

// `bytes` counts those that are read and those that are written.
absl::StatusOr<double> MeasureBandwidth(Device& device, int64_t bytes) {
  TENON_ASSIGN_OR_RETURN(const DeviceMemory memory, device.Allocate(bytes));
  TENON_RETURN_IF_ERROR(device.Zero(memory.get(), bytes));
  const int64_t copies = std::max<int64_t>(kBytesOfAttempt / bytes, 1);
  double best = 0;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    TENON_ASSIGN_OR_RETURN(const double seconds, device.Time([&] {
      absl::Status status;
      for (int64_t copy = 0; copy < copies; ++copy)
        status.Update(device.CopyWithin(memory.get(), memory.get() + bytes / 2, bytes / 2));
      return status;
    }));
    best = std::max(best, static_cast<double>(copies * bytes) / seconds);
  }
  return best;
}

}  // namespace

double Roofline::PeakFlops(Device& device) {
  if (!flops_.contains(&device)) flops_[&device] = device.MeasurePeakFlops();
  return flops_[&device];
}

absl::StatusOr<double> Roofline::Bandwidth(Device& device, double bytes) {
  const auto size = static_cast<int64_t>(std::bit_floor(
      static_cast<uint64_t>(std::fmin(std::fmax(bytes, kSmallestCopy), kLargestCopy))));
  double& bandwidth = bandwidths_[{&device, size}];
  if (bandwidth == 0) {
    TENON_ASSIGN_OR_RETURN(bandwidth, MeasureBandwidth(device, size));
  }
  return bandwidth;
}

absl::StatusOr<double> Roofline::ReadRate(Device& device, double bytes) {
  // Far beyond any cache.
  constexpr double kLargestRead = 1 << 30;
  const double rate =
      device.MeasureReadRate(static_cast<int64_t>(std::clamp(bytes, kSmallestCopy, kLargestRead)));
  return rate > 0 ? rate : Bandwidth(device, bytes);
}

absl::StatusOr<double> Roofline::LeastSeconds(Device& device, double flops, double bytes) {
  // No tensor core gains more on float32, and no way of reading gains more on a copy.
  constexpr double kMostFlopsGain = 32;
  constexpr double kMostBytesGain = 1.25;
  TENON_ASSIGN_OR_RETURN(const double bandwidth, Bandwidth(device, bytes));
  const double peak = PeakFlops(device) * kMostFlopsGain;
  // What the cache keeps from call to call need not be read again.
  const double moved = bytes - static_cast<double>(device.description().last_cache_bytes());
  return std::max(peak > 0 ? flops / peak : 0, moved / (bandwidth * kMostBytesGain));
}

double Profile::Add(const std::vector<LaunchTime>& launches) {
  double seconds = 0;
  for (const LaunchTime& launch : launches) {
    Entry& entry = entries_[launch.launch->number];
    entry.processor = launch.processor;
    entry.bytes_of_run = launch.kernel->bytes;
    const double issued = launch.kernel->flops - launch.kernel->saved_flops;
    entry.peak_factor = issued > 0 ? launch.kernel->flops / issued : 1;
    entry.seconds.push_back(launch.seconds);
    seconds += launch.seconds;

    v1::KernelTime& time = entry.last = {};
    time.set_symbol(launch.kernel->symbol);
    time.set_origin(absl::StrJoin(launch.launch->origins, ", "));
    time.set_device(launch.processor->description().name());
    time.set_flops(launch.kernel->flops * static_cast<double>(launch.runs));
    time.set_bytes(launch.kernel->bytes * static_cast<double>(launch.runs));
    for (const LaunchTime::Span& run : launch.spans) {
      v1::KernelSpan& span = *time.add_spans();
      span.set_start_ms(run.start * kMsPerSecond);
      span.set_ms(run.seconds * kMsPerSecond);
    }
  }
  return seconds;
}

absl::Status Profile::WriteTo(v1::BenchResult& result, Roofline* roofline) const {
  for (const auto& [number, entry] : entries_) {
    v1::KernelTime& time = *result.add_profile() = entry.last;
    time.set_median_ms(Median(entry.seconds) * kMsPerSecond);
    if (roofline == nullptr) continue;
    time.set_peak_flops_per_second(roofline->PeakFlops(*entry.processor) * entry.peak_factor);
    TENON_ASSIGN_OR_RETURN(const double bandwidth,
                           roofline->Bandwidth(*entry.processor, entry.bytes_of_run));
    time.set_peak_bytes_per_second(bandwidth);
  }
  return absl::OkStatus();
}

}  // namespace tenon::runner
