#include "server/job_trimmer.h"

#include <utility>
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
  for (int64_t position = 0; bytes_ > goal;) {
    TENON_ASSIGN_OR_RETURN(const std::vector<BulkyJob> jobs,
                           store_.BulkyJobs(position, kJobsAtOnce));
    if (jobs.empty()) break;
    position = jobs.back().position;
    // In one transaction, since it takes turns with a journal that stores many jobs in each.
    std::vector<ShortJob> shortened;
    for (const BulkyJob& job : jobs) {
      const bool may_lose_outputs =
          job.is_delivered ||
          absl::Now() - absl::FromUnixMillis(job.record.finish_time_ms()) > limit_.grace;
      if (bytes_ <= goal || (!has_room && !may_lose_outputs)) continue;
      absl::StatusOr<std::optional<ShortJob>> made = Shorten(job, may_lose_outputs);
      // One that has just expired, or is corrupt, must not hold up the rest.
      if (absl::IsNotFound(made.status()) || absl::IsDataLoss(made.status())) continue;
      TENON_ASSIGN_OR_RETURN(std::optional<ShortJob> short_job, std::move(made));
      has_room = has_room && short_job.has_value();
      if (!short_job) continue;
      bytes_ -= job.bytes;
      shortened.push_back(*std::move(short_job));
    }
    if (!shortened.empty()) TENON_RETURN_IF_ERROR(store_.Shorten(shortened));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<ShortJob>> JobTrimmer::Shorten(const BulkyJob& job,
                                                            bool may_lose_outputs) {
  TENON_ASSIGN_OR_RETURN(v1::JobEvent last, store_.LastEvent(job.record.id()));
  absl::Status kept;
  MoveOutBulk(last, [&](const BlobId& id, std::string_view bytes) {
    if (!job.is_delivered && kept.ok())
      kept = blobs_.Receive(id, job.record.group(), [&](ByteSink sink) { return sink(bytes); });
  });
  if (absl::IsUnavailable(kept)) return kept;
  if (!kept.ok() && !may_lose_outputs) return std::nullopt;
  TENON_ASSIGN_OR_RETURN(v1::JobSpec spec, store_.SpecOf(job.record.id()));
  MoveOutBulk(spec, [](const BlobId&, std::string_view) {});
  return ShortJob{job.position, std::move(spec), std::move(last)};
}

}  // namespace tenon
