#include "server/store/postgres.h"

#include <endian.h>
#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/random/random.h"
#include "absl/strings/ascii.h"
#include "absl/time/clock.h"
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

// The classes of SQLSTATE, and a few of its codes, for which another connection may do better: one
// that broke, a shutdown, a server that takes no writes, and a transaction that idled for too long.
constexpr std::string_view kStatesOfABadConnection[] = {"08", "57P", "25006", "25P03"};
// And those that may pass by themselves: a deadlock, a lock that is held, a cancelled statement,
// and the server's own I/O errors.
constexpr std::string_view kStatesThatMayPass[] = {"40", "55P03", "57014", "58"};
constexpr std::string_view kStateOfAnUnknownStatement = "26000";

constexpr int kTriesOfAStatement = 3;
constexpr absl::Duration kHeartbeatInterval = absl::Seconds(1);
constexpr absl::Duration kEchoPatience = absl::Seconds(3);

// Behind a pooler, each transaction may have another session. So it makes no setting that outlasts
// one, and prepares statements, which halves the database's work, only if it is connected directly.
class Connection final : public Sql {
 public:
  explicit Connection(std::string url) : url_(std::move(url)) {}

  // Null while it is not connected.
  PGconn* handle() const { return handle_.get(); }
  // How often it has connected.
  int64_t generation() const { return generation_; }
  bool is_pooled() const { return is_pooled_; }

  absl::Status Script(const std::string& sql) override {
    return Run([&] { return PQexec(handle(), sql.c_str()); }).status();
  }

  absl::Status Query(const std::string& sql, const std::vector<SqlValue>& values,
                     RowReader read_row) override {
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
    const std::vector<int> formats(count, kBinary);
    const auto execute = [&] {
      if (is_pooled_) {
        return PQexecParams(handle(), WithNumberedValues(sql).c_str(), count, types.data(),
                            starts.data(), sizes.data(), formats.data(), kBinary);
      }
      if (!statements_.contains(sql)) {
        // At random, so that it never names another client's statement, even behind a pooler.
        std::string name = absl::StrCat("tenon_", absl::Uniform<uint64_t>(absl::BitGen()));
        PGresult* const prepared =
            PQprepare(handle(), name.c_str(), WithNumberedValues(sql).c_str(), count, types.data());
        if (PQresultStatus(prepared) != PGRES_COMMAND_OK) return prepared;
        PQclear(prepared);
        statements_[sql] = std::move(name);
      }
      return PQexecPrepared(handle(), statements_[sql].c_str(), count, starts.data(), sizes.data(),
                            formats.data(), kBinary);
    };
    TENON_ASSIGN_OR_RETURN(const Result result, Run(execute));
    for (int row = 0; row < PQntuples(result.get()); ++row) read_row(Row(result.get(), row));
    return absl::OkStatus();
  }

  absl::Status Transact(bool sync, absl::FunctionRef<absl::Status()> body) override {
    // A server that freezes within a transaction must not keep its locks.
    absl::Status status =
        Script(absl::StrCat("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '30s'",
                            sync ? "" : "; SET LOCAL synchronous_commit = off"));
    is_in_transaction_ = true;
    if (status.ok()) status = body();
    if (status.ok()) status = Script("COMMIT");
    if (PQtransactionStatus(handle()) != PQTRANS_IDLE) Script("ROLLBACK").IgnoreError();
    is_in_transaction_ = false;
    return status;
  }

  // Returns the reason.
  absl::Status Disconnect() {
    absl::Status status = absl::UnavailableError(LastError());
    handle_.reset();
    return status;
  }

 private:
  // A connection can die while it idles, and only its next statement shows that.
  absl::StatusOr<Result> Run(absl::FunctionRef<PGresult*()> statement) {
    if (is_in_transaction_) {
      if (handle_ == nullptr) return absl::UnavailableError("PostgreSQL: the connection was lost");
      return Check(statement());
    }
    for (int tries = 1;; ++tries) {
      if (handle_ == nullptr) TENON_RETURN_IF_ERROR(Connect());
      absl::StatusOr<Result> result = Check(statement());
      if (handle_ != nullptr || tries == kTriesOfAStatement) return result;
    }
  }

  absl::Status Connect() {
    // The URL has the last word on what comes before it. A silent database is given up in half a
    // minute. Of several hosts, only one that takes writes will do.
    const char* const keys[] = {"fallback_application_name", "connect_timeout",
                                "keepalives_idle",           "keepalives_interval",
                                "tcp_user_timeout",          "dbname",
                                "target_session_attrs",      nullptr};
    const char* const values[] = {"tenon", "10",         "10",         "5",
                                  "30000", url_.c_str(), "read-write", nullptr};
    handle_.reset(PQconnectdbParams(keys, values, /*expand_dbname=*/1));
    if (PQstatus(handle()) != CONNECTION_OK) return Disconnect();
    ++generation_;
    PQsetNoticeProcessor(handle(), [](void* /*unused*/, const char* /*notice*/) {}, nullptr);
    statements_.clear();
    // A pooler greets its client with a session number of its own.
    const absl::StatusOr<Result> session = Check(PQexec(handle(), "SELECT pg_backend_pid()"));
    if (!session.ok()) {
      handle_.reset();
      return absl::UnavailableError(session.status().message());
    }
    is_pooled_ = has_lost_a_statement_ || PQntuples(session->get()) != 1 ||
                 Row(session->get(), 0).Bytes(0) != absl::StrCat(PQbackendPID(handle()));
    return absl::OkStatus();
  }

  std::string LastError() const {
    return absl::StrCat("PostgreSQL: ", absl::StripAsciiWhitespace(PQerrorMessage(handle())));
  }

  // A failover may leave the old primary running, and read-only. What it reads is then stale.
  bool HasTurnedReadOnly() const {
    return std::ranges::any_of(std::array{"default_transaction_read_only", "in_hot_standby"},
                               [this](const char* name) {
                                 const char* value = PQparameterStatus(handle(), name);
                                 return value != nullptr && std::string_view(value) == "on";
                               });
  }

  absl::StatusOr<Result> Check(PGresult* answer) {
    Result result(answer, PQclear);
    if (HasTurnedReadOnly()) {
      handle_.reset();
      return absl::UnavailableError("PostgreSQL: the server no longer takes writes");
    }
    if (PQresultStatus(answer) == PGRES_COMMAND_OK || PQresultStatus(answer) == PGRES_TUPLES_OK)
      return result;
    const char* field = PQresultErrorField(answer, PG_DIAG_SQLSTATE);
    const std::string_view state = field == nullptr ? "" : field;
    const auto matches = [state](std::string_view start) { return state.starts_with(start); };
    if (state == kStateOfAnUnknownStatement) {
      has_lost_a_statement_ = true;
      return Disconnect();
    }
    if (PQstatus(handle()) != CONNECTION_OK || state.empty() ||
        std::ranges::any_of(kStatesOfABadConnection, matches))
      return Disconnect();
    if (std::ranges::any_of(kStatesThatMayPass, matches))
      return absl::UnavailableError(LastError());
    // That class is a lack of disk or memory.
    return matches("53") ? absl::ResourceExhaustedError(LastError())
                         : absl::InternalError(LastError());
  }

  const std::string url_;
  std::unique_ptr<PGconn, decltype(&PQfinish)> handle_{nullptr, PQfinish};
  absl::flat_hash_map<std::string, std::string> statements_;  // Their names.
  int64_t generation_ = 0;
  bool is_pooled_ = false;
  bool has_lost_a_statement_ = false;  // That shows a pooler which passes on a session's number.
  bool is_in_transaction_ = false;
};

// A pooler accepts LISTEN, and then passes on nothing. So this counts as deaf unless it hears a
// notification that it sends itself, through another connection.
class Listener final : public SqlListener {
 public:
  explicit Listener(const std::string& url) : url_(url), connection_(url) {}

  absl::StatusOr<std::vector<std::string>> Await(absl::Duration patience) override {
    if (connection_.handle() == nullptr || absl::Now() >= next_heartbeat_) {
      // Only a statement shows that the server no longer takes writes.
      TENON_RETURN_IF_ERROR(connection_.Script("SELECT 1"));
      next_heartbeat_ = absl::Now() + kHeartbeatInterval;
      if (connection_.generation() != generation_) {
        TENON_ASSIGN_OR_RETURN(hears_, Listen());
        generation_ = connection_.generation();
        return absl::AbortedError("it was not listening until now");
      }
    }
    TENON_ASSIGN_OR_RETURN(auto news, Receive(hears_ ? patience : absl::ZeroDuration()));
    if (hears_ && connection_.generation() == generation_) return news;
    return absl::AbortedError("notifications do not reach it");
  }

 private:
  // Returns whether that works.
  absl::StatusOr<bool> Listen() {
    if (connection_.is_pooled()) return false;  // Its sessions are not ours to change.
    TENON_RETURN_IF_ERROR(connection_.Script(absl::StrCat("LISTEN ", kNewsChannel)));
    TENON_RETURN_IF_ERROR(Connection(url_).Script(absl::StrCat("NOTIFY ", kNewsChannel)));
    TENON_ASSIGN_OR_RETURN(const std::vector<std::string> news, Receive(kEchoPatience));
    return !news.empty();
  }

  absl::StatusOr<std::vector<std::string>> Receive(absl::Duration patience) {
    std::vector<std::string> news;
    for (const absl::Time end = absl::Now() + patience;;) {
      if (PQconsumeInput(connection_.handle()) == 0) return connection_.Disconnect();
      while (PGnotify* notice = PQnotifies(connection_.handle())) {
        news.emplace_back(notice->extra);
        PQfreemem(notice);
      }
      const int64_t left = absl::ToInt64Milliseconds(end - absl::Now());
      if (!news.empty() || left <= 0) return news;
      pollfd socket{.fd = PQsocket(connection_.handle()), .events = POLLIN};
      poll(&socket, 1, static_cast<int>(left));
    }
  }

  const std::string url_;
  Connection connection_;
  int64_t generation_ = 0;  // Of the connection that has been told to listen.
  bool hears_ = false;
  absl::Time next_heartbeat_;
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
                    std::make_unique<Listener>(url)};
  Sql& sql = *database.writer;
  TENON_RETURN_IF_ERROR(Annotate(sql.Transact(/*sync=*/true, [&] { return Migrate(sql); }),
                                 "cannot open the job database"));
  return database;
}

}  // namespace tenon
