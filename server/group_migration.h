#ifndef TENON_SERVER_GROUP_MIGRATION_H_
#define TENON_SERVER_GROUP_MIGRATION_H_

#include "absl/status/status.h"
#include "server/blobs/blob_store.h"
#include "server/store/job_store.h"

namespace tenon {

// Puts each job that is older than groups in the group that is named after its token, and gives
// that group the job's blobs. If it is interrupted, the next call goes on.
absl::Status PutOldJobsInGroups(JobStore& store, BlobStore& blobs);

}  // namespace tenon

#endif  // TENON_SERVER_GROUP_MIGRATION_H_
