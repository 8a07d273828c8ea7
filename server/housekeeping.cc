#include "server/housekeeping.h"

#include <chrono>

#include "absl/log/log.h"
#include "base/pause.h"
#include "server/scheduler/scheduler.h"

namespace tenon {
namespace {

constexpr std::chrono::milliseconds kTickInterval(100);
constexpr std::chrono::seconds kSchedulesInterval(1);
constexpr int kExpiredAtOnce = 200;

}  // namespace

Housekeeping::Housekeeping(const Options& options, Scheduler& scheduler, JobStore& store,
                           BlobStore& blobs)
    : options_(options), scheduler_(scheduler), store_(store), blobs_(blobs) {
  threads_.push_back(Repeat(kTickInterval, [this] { scheduler_.Tick(); }));
  threads_.push_back(
      Repeat(absl::ToChronoMilliseconds(options.store_limit.interval()), [this] { Sweep(); }));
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

void Housekeeping::FetchSchedules() {
  const auto shared = store_.SharedSchedules(known_schedules_);
  if (!shared.ok() || shared->empty()) return;  // Upkeep reports a database that is away.
  v1::TuningRecords all;
  for (const v1::TuningRecords& records : *shared) all.MergeFrom(records);
  const absl::Status status = options_.tuning.Keep(all);
  if (status.ok()) known_schedules_ = std::ssize(*shared);
  LOG_IF_EVERY_N_SEC(WARNING, !status.ok(), 60)
      << "cannot keep tuned schedules: " << status.message();
}

}  // namespace tenon
