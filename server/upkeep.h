#ifndef TENON_SERVER_UPKEEP_H_
#define TENON_SERVER_UPKEEP_H_

#include <atomic>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/eviction.h"
#include "compiler/tuning_records.h"

namespace tenon {

class BlobStore;
class Journal;
class Scheduler;

// What a server does of its own accord, until this is destroyed: it enforces timeouts, evicts, and
// keeps in touch with the other servers on its database. Each has a thread, so that a slow one
// holds up no other.
class Upkeep {
 public:
  struct Options {
    absl::Duration lease;
    StoreLimit store_limit;
    absl::Duration keep_jobs;
    TuningFile tuning;
  };

  Upkeep(const Options& options, Scheduler& scheduler, Journal& journal, BlobStore& blobs);
  // Tells the other servers that they may take this one's jobs.
  ~Upkeep();

  // Of its last exchange with a shared database.
  absl::Status health();

 private:
  void Every(absl::Duration interval, std::function<void()> task);
  void Sweep();
  void Announce();
  void FetchSchedules();
  void Listen(const std::stop_token& stop);

  const Options options_;
  Scheduler& scheduler_;
  Journal& journal_;
  BlobStore& blobs_;

  std::mutex mutex_;
  absl::Status health_;
  std::atomic<bool> has_offer_ = false;
  absl::Time next_claim_;
  int64_t known_schedules_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace tenon

#endif  // TENON_SERVER_UPKEEP_H_
