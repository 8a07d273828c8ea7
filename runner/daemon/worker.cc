#include "runner/daemon/worker.h"

#include <utility>

namespace tenon::runner {

Worker::~Worker() {
  stop_.request_stop();
  {
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Worker::Start(uint64_t lease, Attempt attempt) {
  stop_.request_stop();
  lease_ = lease;
  {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return next_ == nullptr; });
    stop_ = {};
    next_ = std::move(attempt);
  }
  changed_.notify_all();
}

void Worker::Revoke(uint64_t lease) {
  if (lease == lease_) stop_.request_stop();
}

void Worker::Work() {
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return next_ != nullptr || is_ending_; });
    if (next_ == nullptr) return;
    Attempt attempt = std::exchange(next_, nullptr);
    const std::stop_token stop = stop_.get_token();
    lock.unlock();
    changed_.notify_all();
    attempt(stop);
  }
}

}  // namespace tenon::runner
