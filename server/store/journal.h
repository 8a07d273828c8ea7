#ifndef TENON_SERVER_STORE_JOURNAL_H_
#define TENON_SERVER_STORE_JOURNAL_H_

#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "server/store/job_store.h"

namespace tenon {

// The one writer of a JobStore: it keeps each job's record in step with its events, and wakes those
// who watch it. They read the events from the store, so a slow one costs no memory. Thread-safe.
class Journal {
 public:
  // Its methods must neither block nor call the journal.
  class Watcher {
   public:
    virtual ~Watcher() = default;
    // The job has a new event.
    virtual void Wake() = 0;
    // The job's end will not reach the store.
    virtual void Abandon(const absl::Status& reason) = 0;
  };

  explicit Journal(std::unique_ptr<JobStore> store) : store_(std::move(store)) {}

  JobStore& store() { return *store_; }

  // Stores a new, queued job and its first event.
  absl::StatusOr<v1::Job> Accept(const v1::SubmitRequest& request);

  // Stores an event, and updates `job` to match. An event with no state keeps the job's. If the
  // store fails, the event is logged and lost; if it was the last, the job's watchers are abandoned
  // and the next start of the server runs it again.
  void Record(v1::Job& job, v1::JobEvent event);

  // Once Unwatch returns, the watcher gets no more calls.
  void Watch(const std::string& job, Watcher& watcher);
  void Unwatch(const std::string& job, Watcher& watcher);

  // Abandons every watcher, now and from now on.
  void Close(const absl::Status& reason);

 private:
  const std::unique_ptr<JobStore> store_;

  std::mutex mutex_;
  absl::flat_hash_map<std::string, std::vector<Watcher*>> watchers_;
  absl::flat_hash_map<std::string, absl::Status> lost_ends_;
  absl::Status closed_;
};

}  // namespace tenon

#endif  // TENON_SERVER_STORE_JOURNAL_H_
