#include "server/group_migration.h"

#include <limits>
#include <vector>

#include "base/status.h"

namespace tenon {
namespace {

constexpr int kJobsAtOnce = 500;

// A job that is corrupt or has just expired names fewer.
absl::StatusOr<BlobSet> BlobsOfJob(JobStore& store, const std::string& id) {
  const absl::StatusOr<v1::JobSpec> spec = store.SpecOf(id);
  const absl::StatusOr<EventPage> page = store.Events(id, 0, std::numeric_limits<int>::max());
  for (const absl::Status& status : {spec.status(), page.status()}) {
    if (absl::IsUnavailable(status)) return status;
  }
  BlobSet named;
  if (spec.ok()) named.Add(*spec);
  if (!page.ok()) return named;
  for (const v1::JobEvent& event : page->events) named.Add(event);
  return named;
}

}  // namespace

absl::Status PutOldJobsInGroups(JobStore& store, BlobStore& blobs) {
  while (true) {
    TENON_ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, store.Ungrouped(kJobsAtOnce));
    if (jobs.empty()) return absl::OkStatus();
    for (const v1::Job& job : jobs) {
      if (job.group() == kAllBlobs) continue;
      TENON_ASSIGN_OR_RETURN(const BlobSet named, BlobsOfJob(store, job.id()));
      TENON_RETURN_IF_ERROR(blobs.Grant(named, job.group()));
    }
    TENON_RETURN_IF_ERROR(store.PutInGroups(jobs));
  }
}

}  // namespace tenon
