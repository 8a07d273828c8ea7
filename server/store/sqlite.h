// SQLite's C interface, with ownership and statuses.

#ifndef TENON_SERVER_STORE_SQLITE_H_
#define TENON_SERVER_STORE_SQLITE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

struct sqlite3;
struct sqlite3_stmt;

namespace tenon {

// A value that is bound as a BLOB.
struct SqlBytes {
  std::string_view bytes;
};

// The value of one "?". Text and bytes are not copied.
using SqlValue = std::variant<int64_t, std::string_view, SqlBytes>;

// One row of a result, valid during the call that it is passed to.
class SqlRow {
 public:
  explicit SqlRow(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t Integer(int column) const;
  std::string_view Bytes(int column) const;

 private:
  sqlite3_stmt* statement_;
};

// A connection, for one thread at a time. A full disk is kResourceExhausted, and any other failure
// kInternal.
class Sqlite {
 public:
  // Makes the file if it is missing. ":memory:" names a database that has none.
  static absl::StatusOr<Sqlite> Open(const std::string& path);

  // Runs any number of statements that take no values.
  absl::Status Script(const std::string& sql);

  // Runs one statement, which stays prepared for the next time.
  absl::Status Execute(const std::string& sql, const std::vector<SqlValue>& values = {});
  absl::Status Query(const std::string& sql, const std::vector<SqlValue>& values,
                     absl::FunctionRef<absl::Status(SqlRow)> read_row);

  // Commits what `body` does, unless it fails.
  absl::Status Transact(absl::FunctionRef<absl::Status()> body);

 private:
  struct Closer {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  Sqlite() = default;

  absl::StatusOr<sqlite3_stmt*> Prepare(const std::string& sql);
  absl::Status ToStatus(int code) const;

  std::unique_ptr<sqlite3, Closer> connection_;
  absl::flat_hash_map<std::string, std::unique_ptr<sqlite3_stmt, Closer>> statements_;
};

}  // namespace tenon

#endif  // TENON_SERVER_STORE_SQLITE_H_
