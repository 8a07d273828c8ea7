// Happens-before, by vector clocks.
//
// An agent is something whose accesses are in order among themselves: a warp, a warpgroup's tensor
// cores, or the copies that signal one mbarrier. Time is one counter for the whole launch. A clock
// holds, for each agent, the time up to which its accesses happen before the clock's owner.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_CLOCKS_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_CLOCKS_H_

#include <algorithm>
#include <cstdint>
#include <vector>

namespace tenon::runner::ptx {

using Time = uint32_t;  // 0 is before everything.
using Agent = uint16_t;

// All the clusters that ran before this one, as one agent.
inline constexpr Agent kEarlierClusters = 0;
// The launch ahead of this one. A clock has any time for it once that is known to have ended.
inline constexpr Agent kEarlierLaunch = 1;

class Clock {
 public:
  Time operator[](Agent agent) const { return agent < times_.size() ? times_[agent] : 0; }

  void Raise(Agent agent, Time time) {
    if (agent >= times_.size()) times_.resize(agent + 1);
    times_[agent] = std::max(times_[agent], time);
  }

  // Adds what `other` knows.
  void Join(const Clock& other) {
    if (other.times_.size() > times_.size()) times_.resize(other.times_.size());
    for (size_t i = 0; i < other.times_.size(); ++i)
      times_[i] = std::max(times_[i], other.times_[i]);
  }

  // Keeps what `other` knows too.
  void Meet(const Clock& other) {
    times_.resize(std::min(times_.size(), other.times_.size()));
    for (size_t i = 0; i < times_.size(); ++i) times_[i] = std::min(times_[i], other.times_[i]);
  }

  bool Covers(const Clock& other) const {
    for (size_t i = 0; i < other.times_.size(); ++i) {
      if (other.times_[i] > (*this)[i]) return false;
    }
    return true;
  }

  void Clear() { times_.clear(); }

 private:
  std::vector<Time> times_;
};

// The time, and the agents of the cluster that is running. A warp has three: its own, and two that
// follow it through a clock in other ways.
class Timeline {
 public:
  explicit Timeline(int warps) : warps_(warps) {}

  void StartCluster() {
    start_ = Tick();
    next_agent_ = OfWarp(3 * warps_);
  }
  Time start() const { return start_; }
  Time Tick() { return ++now_; }

  int warp_count() const { return warps_; }
  static Agent OfWarp(int warp) { return 2 + warp; }
  static int WarpOf(Agent agent) { return agent - 2; }
  // How far a warp is known to have run. It orders no accesses, so a relaxed arrival passes it on.
  Agent Progress(Agent warp) const { return warp + warps_; }
  // Those of a warp's writes that a proxy fence has shown to the async proxy.
  Agent Fenced(Agent warp) const { return warp + 2 * warps_; }
  Agent NewAgent() { return next_agent_++; }

 private:
  const int warps_;
  Time now_ = 0;
  Time start_ = 0;
  Agent next_agent_ = 0;
};

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_CLOCKS_H_
