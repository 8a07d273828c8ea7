#include "server/store/sqlite.h"

#include <sqlite3.h>

#include "absl/cleanup/cleanup.h"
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

}  // namespace

int64_t SqlRow::Integer(int column) const { return sqlite3_column_int64(statement_, column); }

std::string_view SqlRow::Bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

void Sqlite::Closer::operator()(sqlite3* connection) const { sqlite3_close_v2(connection); }

void Sqlite::Closer::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

absl::StatusOr<Sqlite> Sqlite::Open(const std::string& path) {
  sqlite3* connection = nullptr;
  const int code = sqlite3_open(path.c_str(), &connection);
  Sqlite database;
  database.connection_.reset(connection);
  TENON_RETURN_IF_ERROR(database.ToStatus(code));
  sqlite3_busy_timeout(connection, kBusyTimeoutMs);
  return database;
}

absl::Status Sqlite::Script(const std::string& sql) {
  return ToStatus(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

absl::Status Sqlite::Execute(const std::string& sql, const std::vector<SqlValue>& values) {
  return Query(sql, values, [](SqlRow) { return absl::OkStatus(); });
}

absl::Status Sqlite::Query(const std::string& sql, const std::vector<SqlValue>& values,
                           absl::FunctionRef<absl::Status(SqlRow)> read_row) {
  TENON_ASSIGN_OR_RETURN(sqlite3_stmt* const statement, Prepare(sql));
  const absl::Cleanup reset = [statement] {
    sqlite3_reset(statement);
    sqlite3_clear_bindings(statement);
  };
  int position = 0;
  for (const SqlValue& value : values) {
    TENON_RETURN_IF_ERROR(ToStatus(Bind(statement, ++position, value)));
  }
  while (true) {
    const int code = sqlite3_step(statement);
    if (code != SQLITE_ROW) return ToStatus(code);
    TENON_RETURN_IF_ERROR(read_row(SqlRow(statement)));
  }
}

absl::Status Sqlite::Transact(absl::FunctionRef<absl::Status()> body) {
  TENON_RETURN_IF_ERROR(Execute("BEGIN IMMEDIATE"));
  absl::Status status = body();
  if (status.ok()) status = Execute("COMMIT");
  // After some errors SQLite has already rolled back, and says so.
  if (!status.ok()) Execute("ROLLBACK").IgnoreError();
  return status;
}

absl::StatusOr<sqlite3_stmt*> Sqlite::Prepare(const std::string& sql) {
  auto& statement = statements_[sql];
  if (statement == nullptr) {
    sqlite3_stmt* prepared = nullptr;
    TENON_RETURN_IF_ERROR(
        ToStatus(sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &prepared, nullptr)));
    statement.reset(prepared);
  }
  return statement.get();
}

absl::Status Sqlite::ToStatus(int code) const {
  if (code == SQLITE_OK || code == SQLITE_DONE) return absl::OkStatus();
  return {code == SQLITE_FULL ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInternal,
          absl::StrCat("SQLite: ", sqlite3_errmsg(connection_.get()))};
}

}  // namespace tenon
