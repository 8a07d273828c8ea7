#ifndef TENON_SERVER_STORE_POSTGRES_H_
#define TENON_SERVER_STORE_POSTGRES_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/store/sql.h"

namespace tenon {

// The job database at a postgres:// URL, whose tables are made or brought up to date. Any number of
// servers may share it. kFailedPrecondition if its schema is newer than this build's. A connection
// that breaks is made again, to whichever of the URL's hosts takes writes. The URL may name a
// pooler, in session or transaction mode.
absl::StatusOr<Database> OpenPostgres(const std::string& url);

}  // namespace tenon

#endif  // TENON_SERVER_STORE_POSTGRES_H_
