// What the job store needs of a database.

#ifndef TENON_SERVER_STORE_SQL_H_
#define TENON_SERVER_STORE_SQL_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace tenon {

// A value that is no text.
struct SqlBytes {
  std::string_view bytes;
};

// The value of one "?". Text and bytes are not copied.
using SqlValue = std::variant<int64_t, std::string_view, SqlBytes>;

// One row of a result, valid during the call that it is passed to.
class SqlRow {
 public:
  virtual ~SqlRow() = default;

  virtual int64_t Integer(int column) const = 0;
  virtual std::string_view Bytes(int column) const = 0;
};

// A connection, for one thread at a time. A full disk is kResourceExhausted, a failure that may
// pass is kUnavailable, and any other kInternal. Outside Transact, a statement whose connection
// turns out to be dead runs again on a new one, so it must be safe to repeat.
class Sql {
 public:
  using RowReader = absl::FunctionRef<void(const SqlRow&)>;

  virtual ~Sql() = default;

  // Runs any number of statements that take no values.
  virtual absl::Status Script(const std::string& sql) = 0;

  // Runs one statement.
  virtual absl::Status Query(const std::string& sql, const std::vector<SqlValue>& values,
                             RowReader read_row) = 0;
  absl::Status Execute(const std::string& sql, const std::vector<SqlValue>& values = {}) {
    return Query(sql, values, [](const SqlRow&) {});
  }

  // Commits what `body` does, unless it fails. With no `sync` that outlasts a crash of the server,
  // though not one of the database's machine. After kUnavailable, it may have been committed all
  // the same.
  virtual absl::Status Transact(bool sync, absl::FunctionRef<absl::Status()> body) = 0;
};

// Hears what the other servers on a database announce, on the channel kNewsChannel.
class SqlListener {
 public:
  virtual ~SqlListener() = default;

  // Waits up to this long for some. After an error, some may have been missed, and the caller
  // must look for itself. Behind a pooler, every call gives an error.
  virtual absl::StatusOr<std::vector<std::string>> Await(absl::Duration patience) = 0;
};

inline constexpr char kNewsChannel[] = "tenon_jobs";

// An open database, whose schema is up to date.
struct Database {
  std::unique_ptr<Sql> writer;
  std::unique_ptr<Sql> reader;            // So that reads need not wait for a sync. May be null.
  std::unique_ptr<SqlListener> listener;  // Null unless other servers may share it.
};

// Entry N of `steps` takes a schema from version N to version N + 1. Returns a script that takes it
// from `version` to the latest, or kFailedPrecondition if it is newer than that.
absl::StatusOr<std::string> MigrationFrom(int64_t version, std::span<const char* const> steps);

}  // namespace tenon

#endif  // TENON_SERVER_STORE_SQL_H_
