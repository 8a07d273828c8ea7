#ifndef TENON_BASE_SYSTEM_PAUSE_H_
#define TENON_BASE_SYSTEM_PAUSE_H_

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>

namespace tenon {

// Sleeps for `duration`. Returns false, at once, if `stop` is requested.
inline bool Pause(std::chrono::milliseconds duration, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, duration, [] { return false; });
  return !stop.stop_requested();
}

// A thread that runs `task` after each pause of `interval`, until it is destroyed.
inline std::jthread Repeat(std::chrono::milliseconds interval, std::function<void()> task) {
  return std::jthread([interval, task = std::move(task)](const std::stop_token& stop) {
    while (Pause(interval, stop)) task();
  });
}

}  // namespace tenon

#endif  // TENON_BASE_SYSTEM_PAUSE_H_
