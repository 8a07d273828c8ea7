#include "runner/bench/host_load.h"

#include <unistd.h>

#include <chrono>
#include <ctime>
#include <fstream>

#include "absl/strings/str_format.h"

namespace tenon::runner {
namespace {

// The system counts in hundredths of a second, so less time than this shows nothing.
constexpr double kShortestSeconds = 0.2;
constexpr double kNotableCores = 0.25;
constexpr double kNotableTheft = 0.05;

int64_t QuotaStops() {
  std::string group;
  for (std::ifstream groups("/proc/self/cgroup");
       getline(groups, group) && !group.starts_with("0::");) {
  }
  if (!group.starts_with("0::")) return 0;
  std::ifstream statistics("/sys/fs/cgroup" + group.substr(3) + "/cpu.stat");
  for (std::string word; statistics >> word && word != "nr_throttled";) {
  }
  int64_t stops = 0;
  statistics >> stops;
  return stops;
}

}  // namespace

HostLoad HostLoad::Now() {
  HostLoad load{
      .seconds = std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
                     .count(),
      .host_cores = sysconf(_SC_NPROCESSORS_ONLN),
      .own = static_cast<double>(std::clock()) / CLOCKS_PER_SEC,
      .quota_stops = QuotaStops()};
  std::string label;
  double user = 0, nice = 0, system = 0, idle = 0, waiting = 0, hard = 0, soft = 0, stolen = 0;
  std::ifstream("/proc/stat") >> label >> user >> nice >> system >> idle >> waiting >> hard >>
      soft >> stolen;
  const auto ticks = static_cast<double>(sysconf(_SC_CLK_TCK));
  load.busy = (user + nice + system + hard + soft) / ticks;
  load.stolen = stolen / ticks;
  std::ifstream("/sys/devices/system/cpu/cpu0/thermal_throttle/package_throttle_count") >>
      load.heat_stops;
  return load;
}

std::vector<std::string> HostLoad::DisturbancesSince(const HostLoad& start, int threads,
                                                     int cores) const {
  std::vector<std::string> found;
  if (threads > cores)
    found.push_back(absl::StrFormat("there are %d threads, and only %d cores", threads, cores));
  if (quota_stops > start.quota_stops)
    found.emplace_back("the runner was throttled, by its CPU quota");
  if (heat_stops > start.heat_stops) found.emplace_back("the processor was throttled, for heat");
  const double elapsed = seconds - start.seconds;
  if (elapsed < kShortestSeconds) return found;
  // They matter once they take a fair part of the cores that the benchmark leaves.
  const double others = (busy - start.busy - (own - start.own)) / elapsed;
  if (others > kNotableCores && others > static_cast<double>(host_cores - threads) / 2)
    found.push_back(
        absl::StrFormat("other processes used %.1f of the host's %d cores", others, host_cores));
  if (const double theft = (stolen - start.stolen) / elapsed / threads; theft > kNotableTheft)
    found.push_back(
        absl::StrFormat("the hypervisor took %.0f%% of the processor's time", 100 * theft));
  return found;
}

}  // namespace tenon::runner
