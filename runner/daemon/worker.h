#ifndef TENON_RUNNER_DAEMON_WORKER_H_
#define TENON_RUNNER_DAEMON_WORKER_H_

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <stop_token>
#include <thread>

#include "absl/functional/any_invocable.h"

namespace tenon::runner {

// The thread of one device, which does its attempts in turn. One thread at a time may call it.
class Worker {
 public:
  using Attempt = absl::AnyInvocable<void(const std::stop_token& stop)>;

  Worker() = default;
  // Stops the attempt, and waits for it.
  ~Worker();

  // Stops the last attempt, if that has not ended. This one starts once it has.
  void Start(uint64_t lease, Attempt attempt);
  // Stops the last attempt if it has this lease.
  void Revoke(uint64_t lease);

 private:
  void Work();

  uint64_t lease_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::stop_source stop_;  // Of the last attempt.
  Attempt next_;
  bool is_ending_ = false;
  std::thread thread_{[this] { Work(); }};
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_DAEMON_WORKER_H_
