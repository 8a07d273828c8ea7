#ifndef TENON_SERVER_PEERING_H_
#define TENON_SERVER_PEERING_H_

#include <atomic>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace tenon {

class Journal;
class Scheduler;

// Keeps a server in touch with the others on its database, until this is destroyed. Each task has a
// thread, so that a slow one holds up no other.
class Peering {
 public:
  struct Options {
    absl::Duration lease;
  };

  Peering(const Options& options, Scheduler& scheduler, Journal& journal);
  // Tells the other servers that they may take this one's jobs.
  ~Peering();

  // Of its last exchange with a shared database.
  absl::Status health();

 private:
  void Every(absl::Duration interval, std::function<void()> task);
  void Announce();
  void Listen(const std::stop_token& stop);
  // Looks in the database for what the other servers may have told, and this one not heard.
  void CatchUp();

  const Options options_;
  Scheduler& scheduler_;
  Journal& journal_;

  std::mutex mutex_;
  absl::Status health_;
  std::atomic<bool> has_offer_ = false;
  absl::Time next_claim_;
  std::vector<std::jthread> threads_;
};

}  // namespace tenon

#endif  // TENON_SERVER_PEERING_H_
