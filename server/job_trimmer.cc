#include "server/job_trimmer.h"

#include <vector>

#include "absl/time/clock.h"
#include "base/status.h"

namespace tenon {
namespace {

constexpr int kJobsAtOnce = 100;
// Other servers add jobs, and old ones expire.
constexpr absl::Duration kRecountInterval = absl::Minutes(1);

}  // namespace

absl::Status JobTrimmer::Trim() {
  TENON_RETURN_IF_ERROR(store_.SaveDeliveries());
  const int64_t added = store_.added_bulk_bytes();
  if (bytes_ + added - added_bytes_ <= limit_.bytes && absl::Now() - counted_ < kRecountInterval)
    return absl::OkStatus();
  TENON_ASSIGN_OR_RETURN(bytes_, store_.BulkBytes());
  added_bytes_ = added;
  counted_ = absl::Now();
  return bytes_ > limit_.bytes ? TrimOldest() : absl::OkStatus();
}

absl::Status JobTrimmer::TrimOldest() {
  const int64_t goal =
      limit_.bytes - limit_.bytes / 8;  // So that the next count is not due at once.
  bool has_room = true;
  for (int64_t position = 0;;) {
    TENON_ASSIGN_OR_RETURN(const std::vector<BulkyJob> jobs,
                           store_.BulkyJobs(position, kJobsAtOnce));
    if (jobs.empty()) return absl::OkStatus();
    for (const BulkyJob& job : jobs) {
      if (bytes_ <= goal) return absl::OkStatus();
      position = job.position;
      const bool may_lose_outputs =
          job.is_delivered ||
          absl::Now() - absl::FromUnixMillis(job.record.finish_time_ms()) > limit_.grace;
      if (!has_room && !may_lose_outputs) continue;
      const absl::StatusOr<bool> is_short = Shorten(job, may_lose_outputs);
      // One that has just expired, or is corrupt, must not hold up the rest.
      if (absl::IsNotFound(is_short.status()) || absl::IsDataLoss(is_short.status())) continue;
      TENON_RETURN_IF_ERROR(is_short.status());
      if (*is_short) bytes_ -= job.bytes;
      has_room = has_room && *is_short;
    }
  }
}

absl::StatusOr<bool> JobTrimmer::Shorten(const BulkyJob& job, bool may_lose_outputs) {
  TENON_ASSIGN_OR_RETURN(v1::JobEvent last, store_.LastEvent(job.record.id()));
  absl::Status kept;
  MoveOutBulk(last, [&](const BlobId& id, std::string_view bytes) {
    if (!job.is_delivered && kept.ok())
      kept = blobs_.Receive(id, job.record.group(), [&](ByteSink sink) { return sink(bytes); });
  });
  if (absl::IsUnavailable(kept)) return kept;
  if (!kept.ok() && !may_lose_outputs) return false;
  TENON_ASSIGN_OR_RETURN(v1::JobSpec spec, store_.SpecOf(job.record.id()));
  MoveOutBulk(spec, [](const BlobId&, std::string_view) {});
  TENON_RETURN_IF_ERROR(store_.Shorten(job, spec, last));
  return true;
}

}  // namespace tenon
