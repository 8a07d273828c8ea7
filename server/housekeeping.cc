#include "server/housekeeping.h"

#include <algorithm>
#include <chrono>

#include "absl/log/log.h"
#include "base/system/pause.h"
#include "server/compile/tuned_schedules.h"
#include "server/scheduler/scheduler.h"

namespace tenon {
namespace {

constexpr std::chrono::milliseconds kTickInterval(100);
constexpr std::chrono::seconds kSchedulesInterval(1);
constexpr int kExpiredAtOnce = 200;
constexpr std::chrono::milliseconds kDatabaseInterval(200);
constexpr int64_t kJobsInMemory = 5'000;
constexpr int64_t kTensorBytesInMemory = int64_t{64} << 20;

// Of the tensors that are in place in ended jobs.
StoreLimit TensorLimit(const Housekeeping::Options& options) {
  const int64_t bytes = options.store_limit.bytes / 4;
  return {options.keeps_jobs_in_memory ? std::min(bytes, kTensorBytesInMemory) : bytes,
          options.store_limit.grace};
}

}  // namespace

Housekeeping::Housekeeping(const Options& options, Scheduler& scheduler, JobStore& store,
                           BlobStore& blobs, TunedSchedules& schedules)
    : options_(options),
      scheduler_(scheduler),
      store_(store),
      blobs_(blobs),
      schedules_(schedules),
      trimmer_(store, blobs, TensorLimit(options)) {
  threads_.push_back(Repeat(kTickInterval, [this] { scheduler_.Tick(); }));
  threads_.push_back(
      Repeat(absl::ToChronoMilliseconds(options.store_limit.interval()), [this] { Sweep(); }));
  threads_.push_back(Repeat(kDatabaseInterval, [this] { KeepDatabase(); }));
  if (!store.is_shared()) return;
  FetchSchedules();
  threads_.push_back(Repeat(kSchedulesInterval, [this] { FetchSchedules(); }));
}

void Housekeeping::Sweep() {
  blobs_.Sweep(scheduler_.NeededBlobs());
  if (options_.keep_jobs == absl::InfiniteDuration()) return;
  while (store_.Expire(absl::Now() - options_.keep_jobs, kExpiredAtOnce).value_or(0) ==
         kExpiredAtOnce)
    continue;
}

void Housekeeping::KeepDatabase() {
  absl::Status status = store_.is_shared() ? absl::OkStatus() : store_.Check();
  status.Update(trimmer_.Trim());
  // Peering reports a database that is away.
  LOG_IF_EVERY_N_SEC(ERROR, !status.ok() && !absl::IsUnavailable(status), 60) << status.message();
  if (!options_.keeps_jobs_in_memory) return;
  while (store_.ExpireDelivered(kJobsInMemory, kExpiredAtOnce).value_or(0) == kExpiredAtOnce)
    continue;
}

void Housekeeping::FetchSchedules() {
  const absl::Status status = schedules_.Fetch();
  LOG_IF_EVERY_N_SEC(WARNING, !status.ok() && !absl::IsUnavailable(status), 60)
      << "cannot keep tuned schedules: " << status.message();
}

}  // namespace tenon
