#ifndef TENON_SERVER_HOUSEKEEPING_H_
#define TENON_SERVER_HOUSEKEEPING_H_

#include <thread>
#include <vector>

#include "absl/time/time.h"
#include "base/home/data_folder.h"
#include "server/job_trimmer.h"

namespace tenon {

class Scheduler;
class TunedSchedules;

// What a server does of its own accord, until this is destroyed: it enforces timeouts, and keeps
// its stores within their limits. Each task has a thread, so that a slow one holds up no other.
class Housekeeping {
 public:
  struct Options {
    StoreLimit store_limit;
    absl::Duration keep_jobs;
    bool keeps_jobs_in_memory;
  };

  Housekeeping(const Options& options, Scheduler& scheduler, JobStore& store, BlobStore& blobs,
               TunedSchedules& schedules);

 private:
  void Sweep();
  void KeepDatabase();
  void FetchSchedules();

  const Options options_;
  Scheduler& scheduler_;
  JobStore& store_;
  BlobStore& blobs_;
  TunedSchedules& schedules_;
  JobTrimmer trimmer_;
  std::vector<std::jthread> threads_;  // Last, so that they end first.
};

}  // namespace tenon

#endif  // TENON_SERVER_HOUSEKEEPING_H_
