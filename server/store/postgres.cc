#include "server/store/postgres.h"

#include <endian.h>
#include <libpq-fe.h>
#include <poll.h>

#include <cstring>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "base/status.h"
#include "server/store/schema.h"

namespace tenon {
namespace {

constexpr Oid kByteaType = 17;
constexpr Oid kBigintType = 20;
constexpr int kBinary = 1;

using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

std::string WithNumberedValues(std::string_view sql) {
  std::string numbered;
  int count = 0;
  for (const char c : sql) numbered += c == '?' ? absl::StrCat("$", ++count) : std::string(1, c);
  return numbered;
}

class Row final : public SqlRow {
 public:
  Row(const PGresult* result, int row) : result_(result), row_(row) {}

  int64_t Integer(int column) const override {
    uint64_t big_endian = 0;
    Bytes(column).copy(reinterpret_cast<char*>(&big_endian), sizeof(big_endian));
    return static_cast<int64_t>(be64toh(big_endian));
  }

  std::string_view Bytes(int column) const override {
    return {PQgetvalue(result_, row_, column),
            static_cast<size_t>(PQgetlength(result_, row_, column))};
  }

 private:
  const PGresult* result_;
  int row_;
};

class Connection final : public Sql, public SqlListener {
 public:
  explicit Connection(std::string url) : url_(std::move(url)) {}

  absl::Status Script(const std::string& sql) override {
    TENON_RETURN_IF_ERROR(Connect());
    return Check(PQexec(handle_.get(), sql.c_str())).status();
  }

  absl::Status Query(const std::string& sql, const std::vector<SqlValue>& values,
                     RowReader read_row) override {
    TENON_RETURN_IF_ERROR(Connect());
    const int count = static_cast<int>(values.size());
    std::vector<uint64_t> integers(count);
    std::vector<Oid> types(count, kByteaType);
    std::vector<const char*> starts(count);
    std::vector<int> sizes(count);
    for (int i = 0; i < count; ++i) {
      std::string_view bytes;
      if (const auto* integer = std::get_if<int64_t>(&values[i])) {
        types[i] = kBigintType;
        integers[i] = htobe64(*integer);
        bytes = {reinterpret_cast<const char*>(&integers[i]), sizeof(uint64_t)};
      } else {
        bytes = std::holds_alternative<SqlBytes>(values[i]) ? std::get<SqlBytes>(values[i]).bytes
                                                            : std::get<std::string_view>(values[i]);
      }
      starts[i] = bytes.empty() ? "" : bytes.data();  // A null pointer is NULL.
      sizes[i] = static_cast<int>(bytes.size());
    }
    if (!statements_.contains(sql)) {
      const std::string name = absl::StrCat("statement", statements_.size());
      TENON_RETURN_IF_ERROR(Check(PQprepare(handle_.get(), name.c_str(),
                                            WithNumberedValues(sql).c_str(), count, types.data()))
                                .status());
      statements_[sql] = name;
    }
    TENON_ASSIGN_OR_RETURN(
        const Result result,
        Check(PQexecPrepared(handle_.get(), statements_[sql].c_str(), count, starts.data(),
                             sizes.data(), std::vector(count, kBinary).data(), kBinary)));
    for (int row = 0; row < PQntuples(result.get()); ++row) read_row(Row(result.get(), row));
    return absl::OkStatus();
  }

  absl::Status Transact(bool sync, absl::FunctionRef<absl::Status()> body) override {
    TENON_RETURN_IF_ERROR(Script(sync ? "BEGIN" : "BEGIN; SET LOCAL synchronous_commit = off"));
    absl::Status status = body();
    if (status.ok()) return Script("COMMIT");
    if (handle_ != nullptr) Script("ROLLBACK").IgnoreError();
    return status;
  }

  absl::StatusOr<std::vector<std::string>> Await(absl::Duration patience) override {
    if (handle_ == nullptr) {
      TENON_RETURN_IF_ERROR(Script(absl::StrCat("LISTEN ", kNewsChannel)));
      return absl::AbortedError("it was not listening until now");
    }
    pollfd socket{.fd = PQsocket(handle_.get()), .events = POLLIN};
    poll(&socket, 1, static_cast<int>(absl::ToInt64Milliseconds(patience)));
    if (PQconsumeInput(handle_.get()) == 0) return Disconnect();
    std::vector<std::string> news;
    while (PGnotify* notice = PQnotifies(handle_.get())) {
      news.emplace_back(notice->extra);
      PQfreemem(notice);
    }
    return news;
  }

 private:
  absl::Status Connect() {
    if (handle_ != nullptr) return absl::OkStatus();
    // The URL comes last, and so has the last word. A silent database is given up in half a minute.
    const char* const keys[] = {"fallback_application_name",
                                "connect_timeout",
                                "keepalives_idle",
                                "keepalives_interval",
                                "tcp_user_timeout",
                                "dbname",
                                nullptr};
    const char* const values[] = {"tenon", "10", "10", "5", "30000", url_.c_str(), nullptr};
    handle_.reset(PQconnectdbParams(keys, values, /*expand_dbname=*/1));
    if (PQstatus(handle_.get()) != CONNECTION_OK) return Disconnect();
    // A server that freezes within a transaction must not keep its locks.
    return Script(
        "SET client_min_messages = warning; SET idle_in_transaction_session_timeout = '30s'");
  }

  std::string LastError() const {
    return absl::StrCat("PostgreSQL: ", absl::StripAsciiWhitespace(PQerrorMessage(handle_.get())));
  }

  absl::Status Disconnect() {
    absl::Status status = absl::UnavailableError(LastError());
    handle_.reset();
    statements_.clear();
    return status;
  }

  absl::StatusOr<Result> Check(PGresult* answer) {
    Result result(answer, PQclear);
    if (PQresultStatus(answer) == PGRES_COMMAND_OK || PQresultStatus(answer) == PGRES_TUPLES_OK)
      return result;
    const char* field = PQresultErrorField(answer, PG_DIAG_SQLSTATE);
    const std::string_view state = field == nullptr ? "" : field;
    // The classes of SQLSTATE: a shutdown, a deadlock, and a lack of disk or memory.
    if (PQstatus(handle_.get()) != CONNECTION_OK || state.empty() || state.starts_with("57P"))
      return Disconnect();
    if (state.starts_with("40")) return absl::UnavailableError(LastError());
    return state.starts_with("53") ? absl::ResourceExhaustedError(LastError())
                                   : absl::InternalError(LastError());
  }

  const std::string url_;
  std::unique_ptr<PGconn, decltype(&PQfinish)> handle_{nullptr, PQfinish};
  absl::flat_hash_map<std::string, std::string> statements_;  // Their names.
};

absl::Status Migrate(Sql& sql) {
  // The lock is for servers that start together. Its number is arbitrary.
  TENON_RETURN_IF_ERROR(
      sql.Script("SELECT pg_advisory_xact_lock(7070); CREATE TABLE IF NOT EXISTS tenon_schema "
                 "(version BIGINT NOT NULL)"));
  int64_t version = 0;
  TENON_RETURN_IF_ERROR(sql.Query("SELECT version FROM tenon_schema", {},
                                  [&](const SqlRow& row) { version = row.Integer(0); }));
  TENON_ASSIGN_OR_RETURN(const std::string migration, MigrationFrom(version, PostgresMigrations()));
  return sql.Script(absl::StrCat(migration,
                                 "DELETE FROM tenon_schema; INSERT INTO tenon_schema VALUES (",
                                 PostgresMigrations().size(), ")"));
}

}  // namespace

absl::StatusOr<Database> OpenPostgres(const std::string& url) {
  if (!url.starts_with("postgres://") && !url.starts_with("postgresql://"))
    return InputError("--database takes a URL that starts with postgres://");
  Database database{std::make_unique<Connection>(url), std::make_unique<Connection>(url),
                    std::make_unique<Connection>(url)};
  Sql& sql = *database.writer;
  TENON_RETURN_IF_ERROR(Annotate(sql.Transact(/*sync=*/true, [&] { return Migrate(sql); }),
                                 "cannot open the job database"));
  return database;
}

}  // namespace tenon
