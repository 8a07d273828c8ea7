#ifndef TENON_SERVER_STORE_JOURNAL_H_
#define TENON_SERVER_STORE_JOURNAL_H_

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "server/store/job_store.h"

namespace tenon {

// A server's one writer of jobs: it keeps each record in step with its events, and wakes those who
// watch it. They read the events from the store, so a slow one costs no memory. Thread-safe.
//
// No caller waits for the disk. Changes are stored in order by a thread of the journal's own, which
// commits all that came during one sync with the next, and holds them while the database is away.
class Journal {
 public:
  // Its methods run under the journal's lock. They may read the store, but not call the journal.
  class Watcher {
   public:
    virtual ~Watcher() = default;
    // The job may have a new event.
    virtual void Wake() = 0;
    // The job's end will not reach the store soon.
    virtual void Abandon(const absl::Status& reason) = 0;
  };

  // It is called from the journal's thread, and may call the journal for anything but Flush.
  using Outcome = std::function<void(const absl::Status&)>;

  // Watchers wait with this `patience` for an end that the store refuses, as when its disk is full.
  explicit Journal(JobStore& store, absl::Duration patience = absl::Seconds(10));
  ~Journal();

  JobStore& store() { return store_; }

  // Stores a new job and its first event. See JobChange::Kind::kAdd.
  void Accept(const v1::Job& job, const v1::JobSpec& spec, std::string key, Outcome done);

  // Updates `job` to match an event, and stores both. An event with no state keeps the job's. If
  // the store fails, the event is logged and lost, unless it is the last. That is tried again until
  // the store takes it, and if that is long in coming, the job's watchers are abandoned.
  void Record(v1::Job& job, v1::JobEvent event, Outcome done = nullptr);
  // The same, for a job that another server may hold.
  void Seize(v1::Job job, v1::JobEvent event);

  void Offer(const v1::Job& job, std::string heir);

  // Waits until all the changes so far are stored or lost, and returns false if the deadline came
  // first.
  bool Flush(absl::Time deadline = absl::InfiniteFuture());

  // Once Unwatch returns, the watcher gets no more calls.
  void Watch(const std::string& job, Watcher& watcher);
  void Unwatch(const std::string& job, Watcher& watcher);

  // For the events that other servers store.
  void Wake(const std::string& job);
  void WakeAll();

  // Abandons every watcher, now and from now on, and waits no longer for a database that is away.
  void Close(const absl::Status& reason);

 private:
  struct HeldEnd {
    JobChange change;
    absl::Time since;
  };

  void Queue(JobChange change, Outcome done);
  void Write(const std::stop_token& stop);
  absl::StatusOr<std::vector<absl::Status>> Persist(const std::vector<JobChange>& changes);
  void Hold(JobChange change, const absl::Status& failure);
  void RetryHeldEnds();

  JobStore& store_;
  const absl::Duration patience_;

  std::mutex queue_mutex_;
  std::condition_variable_any queued_;
  std::condition_variable written_;
  std::vector<JobChange> changes_;
  std::vector<Outcome> outcomes_;
  uint64_t queued_count_ = 0;
  uint64_t written_count_ = 0;

  std::deque<HeldEnd> held_ends_;  // The writer's own.

  std::mutex watchers_mutex_;
  absl::flat_hash_map<std::string, std::vector<Watcher*>> watchers_;
  absl::flat_hash_map<std::string, absl::Status> late_ends_;
  absl::Status closed_;
  std::stop_source closing_;

  std::jthread writer_;  // Last, so that it ends first.
};

}  // namespace tenon

#endif  // TENON_SERVER_STORE_JOURNAL_H_
