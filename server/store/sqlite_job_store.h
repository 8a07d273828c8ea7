#ifndef TENON_SERVER_STORE_SQLITE_JOB_STORE_H_
#define TENON_SERVER_STORE_SQLITE_JOB_STORE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/store/job_store.h"

namespace tenon {

// The store in this file, which is made or brought up to date. kFailedPrecondition if its schema is
// newer than this build's, or if another server has it open.
absl::StatusOr<std::unique_ptr<JobStore>> OpenSqliteJobStore(const std::string& path);

// An empty store that lives in memory.
absl::StatusOr<std::unique_ptr<JobStore>> OpenTemporaryJobStore();

}  // namespace tenon

#endif  // TENON_SERVER_STORE_SQLITE_JOB_STORE_H_
