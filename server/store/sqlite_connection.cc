#include "server/store/sqlite_connection.h"

#include <sqlite3.h>

#include <optional>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "absl/functional/overload.h"
#include "base/status.h"

namespace tenon {
namespace {

// How long to wait for a lock that another program holds, such as a backup.
constexpr int kBusyTimeoutMs = 5'000;

int Bind(sqlite3_stmt* statement, int position, const SqlValue& value) {
  // SQLite reads a null pointer as NULL, whatever the size.
  const auto start = [](std::string_view text) { return text.empty() ? "" : text.data(); };
  return std::visit(
      absl::Overload{
          [&](int64_t integer) { return sqlite3_bind_int64(statement, position, integer); },
          [&](std::string_view text) {
            return sqlite3_bind_text64(statement, position, start(text), text.size(), SQLITE_STATIC,
                                       SQLITE_UTF8);
          },
          [&](SqlBytes blob) {
            return sqlite3_bind_blob64(statement, position, start(blob.bytes), blob.bytes.size(),
                                       SQLITE_STATIC);
          },
      },
      value);
}

class Row final : public SqlRow {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t Integer(int column) const override { return sqlite3_column_int64(statement_, column); }

  std::string_view Bytes(int column) const override {
    const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
    return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
  }

 private:
  sqlite3_stmt* statement_;
};

class Connection final : public Sql {
 public:
  static absl::StatusOr<std::unique_ptr<Connection>> Open(const std::string& path) {
    sqlite3* handle = nullptr;
    const int code = sqlite3_open(path.c_str(), &handle);
    auto connection = std::make_unique<Connection>(handle);
    TENON_RETURN_IF_ERROR(connection->ToStatus(code));
    sqlite3_busy_timeout(handle, kBusyTimeoutMs);
    return connection;
  }

  explicit Connection(sqlite3* handle) : handle_(handle) {}

  absl::Status Script(const std::string& sql) override {
    return ToStatus(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
  }

  absl::Status Query(const std::string& sql, const std::vector<SqlValue>& values,
                     RowReader read_row) override {
    TENON_ASSIGN_OR_RETURN(sqlite3_stmt* const statement, Prepare(sql));
    const absl::Cleanup reset = [statement] {
      sqlite3_reset(statement);
      sqlite3_clear_bindings(statement);
    };
    int position = 0;
    for (const SqlValue& value : values)
      TENON_RETURN_IF_ERROR(ToStatus(Bind(statement, ++position, value)));
    while (true) {
      const int code = sqlite3_step(statement);
      if (code != SQLITE_ROW) return ToStatus(code);
      read_row(Row(statement));
    }
  }

  absl::Status Transact(bool sync, absl::FunctionRef<absl::Status()> body) override {
    if (syncs_ != sync)
      TENON_RETURN_IF_ERROR(
          Script(sync ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL"));
    syncs_ = sync;
    TENON_RETURN_IF_ERROR(Execute("BEGIN IMMEDIATE"));
    absl::Status status = body();
    if (status.ok()) status = Execute("COMMIT");
    // After some errors SQLite has already rolled back, and says so.
    if (!status.ok()) Execute("ROLLBACK").IgnoreError();
    return status;
  }

 private:
  struct Closer {
    void operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }
    void operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }
  };

  absl::StatusOr<sqlite3_stmt*> Prepare(const std::string& sql) {
    auto& statement = statements_[sql];
    if (statement == nullptr) {
      sqlite3_stmt* prepared = nullptr;
      TENON_RETURN_IF_ERROR(
          ToStatus(sqlite3_prepare_v2(handle_.get(), sql.c_str(), -1, &prepared, nullptr)));
      statement.reset(prepared);
    }
    return statement.get();
  }

  absl::Status ToStatus(int code) const {
    if (code == SQLITE_OK || code == SQLITE_DONE) return absl::OkStatus();
    const std::string message = absl::StrCat("SQLite: ", sqlite3_errmsg(handle_.get()));
    if (code == SQLITE_BUSY) return absl::UnavailableError(message);
    return code == SQLITE_FULL ? absl::ResourceExhaustedError(message)
                               : absl::InternalError(message);
  }

  const std::unique_ptr<sqlite3, Closer> handle_;
  absl::flat_hash_map<std::string, std::unique_ptr<sqlite3_stmt, Closer>> statements_;
  std::optional<bool> syncs_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Sql>> ConnectToSqlite(const std::string& path) {
  return Connection::Open(path);
}

}  // namespace tenon
