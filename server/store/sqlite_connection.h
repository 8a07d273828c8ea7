#ifndef TENON_SERVER_STORE_SQLITE_CONNECTION_H_
#define TENON_SERVER_STORE_SQLITE_CONNECTION_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/store/sql.h"

namespace tenon {

// It makes the file if that is missing.
absl::StatusOr<std::unique_ptr<Sql>> ConnectToSqlite(const std::string& path);

}  // namespace tenon

#endif  // TENON_SERVER_STORE_SQLITE_CONNECTION_H_
