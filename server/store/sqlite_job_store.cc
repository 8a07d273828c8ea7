#include "server/store/sqlite_job_store.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <iterator>
#include <limits>
#include <mutex>
#include <utility>

#include "absl/strings/escaping.h"
#include "base/process/descriptor.h"
#include "base/status.h"
#include "server/store/sqlite.h"

namespace tenon {
namespace {

// Entry N takes the schema from version N to version N + 1. Add to the end, and change none.
constexpr const char* kMigrations[] = {
    R"sql(
      CREATE TABLE jobs (
        position INTEGER PRIMARY KEY,  -- The order of acceptance.
        id TEXT NOT NULL UNIQUE,
        idempotency_key TEXT UNIQUE,
        submit_time_ms INTEGER NOT NULL,
        finish_time_ms INTEGER NOT NULL DEFAULT 0,
        event_count INTEGER NOT NULL DEFAULT 0,
        record BLOB NOT NULL  -- A tenon.v1.Job.
      );
      CREATE INDEX unfinished_jobs ON jobs (position) WHERE finish_time_ms = 0;

      -- Apart from jobs, whose rows every event rewrites.
      CREATE TABLE specs (
        job INTEGER PRIMARY KEY REFERENCES jobs,
        spec BLOB NOT NULL  -- A tenon.v1.JobSpec.
      );

      CREATE TABLE tags (
        key TEXT NOT NULL,
        value TEXT NOT NULL,
        job INTEGER NOT NULL REFERENCES jobs,
        PRIMARY KEY (key, value, job)
      ) WITHOUT ROWID;

      CREATE TABLE events (
        job INTEGER NOT NULL REFERENCES jobs,
        number INTEGER NOT NULL,
        event BLOB NOT NULL,  -- A tenon.v1.JobEvent.
        PRIMARY KEY (job, number)
      );
    )sql",
};

absl::Status Migrate(Sqlite& database) {
  int64_t version = 0;
  TENON_RETURN_IF_ERROR(database.Query("PRAGMA user_version", {}, [&](SqlRow row) {
    version = row.Integer(0);
    return absl::OkStatus();
  }));
  if (version < 0 || version > std::ssize(kMigrations)) {
    return absl::FailedPreconditionError(
        absl::StrCat("its schema has version ", version, ", and this Tenon knows up to version ",
                     std::size(kMigrations), "; upgrade Tenon, or use another data folder"));
  }
  for (; version < std::ssize(kMigrations); ++version) {
    TENON_RETURN_IF_ERROR(database.Transact([&] {
      return database.Script(
          absl::StrCat(kMigrations[version], "PRAGMA user_version = ", version + 1));
    }));
  }
  return absl::OkStatus();
}

// Two servers on one file would each run its unfinished jobs.
absl::StatusOr<Descriptor> LockOutOtherServers(const std::string& path) {
  Descriptor lock(open((path + ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (lock.number() >= 0 && flock(lock.number(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno == EWOULDBLOCK) return absl::FailedPreconditionError("another server is using it");
  return absl::ErrnoToStatus(errno, "cannot lock it");
}

class SqliteJobStore final : public JobStore {
 public:
  SqliteJobStore(Descriptor lock, Sqlite database)
      : file_lock_(std::move(lock)), database_(std::move(database)) {}

  absl::Status Add(const v1::Job& job, const v1::JobSpec& spec,
                   const std::string& idempotency_key) override {
    const std::lock_guard lock(mutex_);
    return Write(/*sync=*/true, [&]() -> absl::Status {
      TENON_RETURN_IF_ERROR(database_.Execute(
          "INSERT INTO jobs (id, idempotency_key, submit_time_ms, record) "
          "VALUES (?, NULLIF(?, ''), ?, ?)",
          {job.id(), idempotency_key, job.submit_time_ms(), SqlBytes{job.SerializeAsString()}}));
      TENON_ASSIGN_OR_RETURN(const JobRow row, Find(job.id()));
      for (const auto& [key, value] : job.tags()) {
        TENON_RETURN_IF_ERROR(
            database_.Execute("INSERT INTO tags VALUES (?, ?, ?)", {key, value, row.position}));
      }
      return database_.Execute("INSERT INTO specs VALUES (?, ?)",
                               {row.position, SqlBytes{spec.SerializeAsString()}});
    });
  }

  absl::Status Append(const v1::Job& job, v1::JobEvent event) override {
    const std::lock_guard lock(mutex_);
    return Write(/*sync=*/job.finish_time_ms() != 0, [&]() -> absl::Status {
      TENON_ASSIGN_OR_RETURN(const JobRow row, Find(job.id()));
      if (row.finished) return absl::FailedPreconditionError("the job has already ended");
      const int64_t number = row.event_count + 1;
      event.set_number(number);
      TENON_RETURN_IF_ERROR(
          database_.Execute("INSERT INTO events VALUES (?, ?, ?)",
                            {row.position, number, SqlBytes{event.SerializeAsString()}}));
      return database_.Execute(
          "UPDATE jobs SET finish_time_ms = ?, event_count = ?, record = ? WHERE position = ?",
          {job.finish_time_ms(), number, SqlBytes{job.SerializeAsString()}, row.position});
    });
  }

  absl::StatusOr<std::optional<std::string>> FindByKey(const std::string& key) override {
    const std::lock_guard lock(mutex_);
    std::optional<std::string> id;
    TENON_RETURN_IF_ERROR(
        database_.Query("SELECT id FROM jobs WHERE idempotency_key = ?", {key}, [&](SqlRow row) {
          id = row.Bytes(0);
          return absl::OkStatus();
        }));
    return id;
  }

  absl::StatusOr<v1::Job> Get(const std::string& id) override {
    const std::lock_guard lock(mutex_);
    TENON_ASSIGN_OR_RETURN(const JobRow row, Find(id));
    TENON_ASSIGN_OR_RETURN(
        v1::Job job,
        SelectOne<v1::Job>("SELECT record FROM jobs WHERE position = ?", {row.position}));
    if (!row.finished) return job;
    TENON_ASSIGN_OR_RETURN(
        v1::JobEvent last,
        SelectOne<v1::JobEvent>("SELECT event FROM events WHERE job = ? AND number = ?",
                                {row.position, row.event_count}));
    if (last.has_result()) job.mutable_result()->Swap(last.mutable_result());
    if (last.has_error()) job.mutable_error()->Swap(last.mutable_error());
    return job;
  }

  absl::StatusOr<v1::JobSpec> SpecOf(const std::string& id) override {
    const std::lock_guard lock(mutex_);
    TENON_ASSIGN_OR_RETURN(const JobRow row, Find(id));
    return SelectOne<v1::JobSpec>("SELECT spec FROM specs WHERE job = ?", {row.position});
  }

  absl::StatusOr<EventPage> Events(const std::string& id, int64_t after, int limit) override {
    const std::lock_guard lock(mutex_);
    TENON_ASSIGN_OR_RETURN(const JobRow row, Find(id));
    EventPage page{.last = row.finished && row.event_count - limit <= after};
    TENON_ASSIGN_OR_RETURN(
        page.events, Select<v1::JobEvent>("SELECT event FROM events WHERE job = ? AND number > ? "
                                          "ORDER BY number LIMIT ?",
                                          {row.position, after, limit}));
    return page;
  }

  absl::StatusOr<std::vector<v1::Job>> List(const v1::ListRequest& request) override {
    const std::lock_guard lock(mutex_);
    JobRow end{.position = std::numeric_limits<int64_t>::max()};
    if (!request.before().empty()) {
      TENON_ASSIGN_OR_RETURN(end, Find(request.before()));
    }
    std::string sql = "SELECT record FROM jobs WHERE position < ? AND submit_time_ms >= ?";
    std::vector<SqlValue> values = {end.position, request.since_ms()};
    for (const auto& [key, value] : request.tags()) {
      sql += " AND position IN (SELECT job FROM tags WHERE key = ? AND value = ?)";
      values.insert(values.end(), {key, value});
    }
    sql += " ORDER BY position DESC LIMIT ?";
    values.emplace_back(request.limit());
    return Select<v1::Job>(sql, values);
  }

  absl::StatusOr<std::vector<v1::Job>> Unfinished() override {
    const std::lock_guard lock(mutex_);
    return Select<v1::Job>("SELECT record FROM jobs WHERE finish_time_ms = 0 ORDER BY position",
                           {});
  }

 private:
  struct JobRow {
    int64_t position = 0;
    int64_t event_count = 0;
    bool finished = false;
  };

  absl::StatusOr<JobRow> Find(const std::string& id) {
    std::optional<JobRow> found;
    TENON_RETURN_IF_ERROR(
        database_.Query("SELECT position, event_count, finish_time_ms FROM jobs WHERE id = ?", {id},
                        [&](SqlRow row) {
                          found = {row.Integer(0), row.Integer(1), row.Integer(2) != 0};
                          return absl::OkStatus();
                        }));
    if (found) return *found;
    return absl::NotFoundError(absl::StrCat("there is no job \"", absl::CHexEscape(id), "\""));
  }

  template <typename Message>
  absl::StatusOr<std::vector<Message>> Select(const std::string& sql,
                                              const std::vector<SqlValue>& values) {
    std::vector<Message> messages;
    TENON_RETURN_IF_ERROR(database_.Query(sql, values, [&](SqlRow row) {
      return messages.emplace_back().ParseFromString(row.Bytes(0))
                 ? absl::OkStatus()
                 : absl::DataLossError("the job database holds a corrupt row");
    }));
    return messages;
  }

  template <typename Message>
  absl::StatusOr<Message> SelectOne(const std::string& sql, const std::vector<SqlValue>& values) {
    TENON_ASSIGN_OR_RETURN(std::vector<Message> messages, Select<Message>(sql, values));
    if (messages.empty()) return absl::DataLossError("the job database has lost a row");
    return std::move(messages.front());
  }

  // A commit with no sync outlasts a crash of the server, though not one of the machine.
  absl::Status Write(bool sync, absl::FunctionRef<absl::Status()> body) {
    TENON_RETURN_IF_ERROR(
        database_.Script(sync ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL"));
    return database_.Transact(body);
  }

  const Descriptor file_lock_;
  std::mutex mutex_;
  Sqlite database_;
};

absl::StatusOr<std::unique_ptr<JobStore>> Open(const std::string& path, Descriptor lock) {
  TENON_ASSIGN_OR_RETURN(Sqlite database, Sqlite::Open(path));
  TENON_RETURN_IF_ERROR(database.Script("PRAGMA journal_mode = WAL"));
  TENON_RETURN_IF_ERROR(Migrate(database));
  return std::make_unique<SqliteJobStore>(std::move(lock), std::move(database));
}

}  // namespace

absl::StatusOr<std::unique_ptr<JobStore>> OpenSqliteJobStore(const std::string& path) {
  absl::StatusOr<Descriptor> lock = LockOutOtherServers(path);
  auto store = lock.ok() ? Open(path, *std::move(lock)) : lock.status();
  if (store.ok()) return store;
  return Annotate(store.status(), absl::StrCat("cannot open the job database ", path));
}

absl::StatusOr<std::unique_ptr<JobStore>> OpenTemporaryJobStore() {
  return Open(":memory:", Descriptor());
}

}  // namespace tenon
