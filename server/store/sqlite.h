#ifndef TENON_SERVER_STORE_SQLITE_H_
#define TENON_SERVER_STORE_SQLITE_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/store/sql.h"

namespace tenon {

// The job database in this file, which is made or brought up to date. kFailedPrecondition if its
// schema is newer than this build's, or if another server has it open. If the file is deleted, the
// next transaction writes it again, whole.
absl::StatusOr<Database> OpenSqlite(const std::string& path);

// An empty one, in memory.
absl::StatusOr<Database> OpenTemporaryDatabase();

}  // namespace tenon

#endif  // TENON_SERVER_STORE_SQLITE_H_
