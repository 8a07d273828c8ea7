#ifndef TENON_SERVER_JOB_TRIMMER_H_
#define TENON_SERVER_JOB_TRIMMER_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/blobs/blob_store.h"
#include "server/store/job_store.h"

namespace tenon {

// Keeps the tensors that are in place in ended jobs within a size, by replacing those of the oldest
// with BlobRefs. Outputs that no client has been sent become real blobs. For the rest it is as if
// they had been blobs, and evicted. Not thread-safe.
class JobTrimmer {
 public:
  // Outputs that have not been sent and that `blobs` has no room for stay for `limit.grace`.
  JobTrimmer(JobStore& store, BlobStore& blobs, const StoreLimit& limit)
      : store_(store), blobs_(blobs), limit_(limit) {}

  // It costs little when there is nothing to do.
  absl::Status Trim();

 private:
  absl::Status TrimOldest();
  // Nothing if the job must stay as it is for now.
  absl::StatusOr<std::optional<ShortJob>> Shorten(const BulkyJob& job, bool may_lose_outputs);

  JobStore& store_;
  BlobStore& blobs_;
  const StoreLimit limit_;
  // As of the last count.
  int64_t bytes_ = 0;
  int64_t added_bytes_ = 0;
  absl::Time counted_ = absl::InfinitePast();
};

}  // namespace tenon

#endif  // TENON_SERVER_JOB_TRIMMER_H_
