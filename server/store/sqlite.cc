#include "server/store/sqlite.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <utility>

#include "absl/log/log.h"
#include "base/process/descriptor.h"
#include "base/status.h"
#include "base/system/file.h"
#include "server/store/schema.h"
#include "server/store/sqlite_connection.h"

namespace tenon {
namespace {

// 0 for a file that is missing.
ino_t InodeOf(const std::string& path) {
  struct stat info{};
  return stat(path.c_str(), &info) == 0 ? info.st_ino : 0;
}

absl::StatusOr<std::unique_ptr<Sql>> OpenForWriting(const std::string& path) {
  TENON_ASSIGN_OR_RETURN(std::unique_ptr<Sql> sql, ConnectToSqlite(path));
  TENON_RETURN_IF_ERROR(sql->Script("PRAGMA journal_mode = WAL"));
  int64_t version = 0;
  TENON_RETURN_IF_ERROR(
      sql->Query("PRAGMA user_version", {}, [&](const SqlRow& row) { version = row.Integer(0); }));
  TENON_ASSIGN_OR_RETURN(const std::string migration, MigrationFrom(version, SqliteMigrations()));
  if (migration.empty()) return sql;
  TENON_RETURN_IF_ERROR(sql->Transact(/*sync=*/true, [&] {
    return sql->Script(
        absl::StrCat(migration, "PRAGMA user_version = ", SqliteMigrations().size()));
  }));
  return sql;
}

// The connection that writes to a file. SQLite would go on writing to one that has been deleted,
// and all would be lost when it closes. So each transaction first puts such a file back.
class Writer final : public Sql {
 public:
  explicit Writer(const std::string& path) : path_(path), file_(FollowLinks(path)) {}

  absl::Status Open() {
    TENON_RETURN_IF_ERROR(LockOutOtherServers());
    TENON_ASSIGN_OR_RETURN(sql_, OpenForWriting(path_));
    inode_ = InodeOf(file_);
    log_inode_ = InodeOf(file_ + "-wal");
    ++*generation_;
    return absl::OkStatus();
  }

  // It counts the files that the path has named.
  std::shared_ptr<const std::atomic<int>> generation() const { return generation_; }

  absl::Status Script(const std::string& sql) override { return sql_->Script(sql); }

  absl::Status Query(const std::string& sql, const std::vector<SqlValue>& values,
                     RowReader read_row) override {
    return sql_->Query(sql, values, read_row);
  }

  absl::Status Transact(bool sync, absl::FunctionRef<absl::Status()> body) override {
    if (InodeOf(file_) != inode_ || InodeOf(file_ + "-wal") != log_inode_)
      TENON_RETURN_IF_ERROR(Annotate(Restore(), "cannot restore the job database " + path_));
    return sql_->Transact(sync, body);
  }

 private:
  // Two servers on one file would each run its unfinished jobs.
  absl::Status LockOutOtherServers() {
    const std::string path = path_ + ".lock";
    if (lock_.number() >= 0 && InodeOf(path) == lock_inode_) return absl::OkStatus();
    Descriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
    if (lock.number() < 0 || flock(lock.number(), LOCK_EX | LOCK_NB) != 0) {
      return errno == EWOULDBLOCK ? absl::FailedPreconditionError("another server is using it")
                                  : absl::ErrnoToStatus(errno, "cannot lock it");
    }
    lock_ = std::move(lock);
    lock_inode_ = InodeOf(path);
    return absl::OkStatus();
  }

  // The open connection can still read all that the file held.
  absl::Status Restore() {
    if (const ino_t found = InodeOf(file_); found != 0 && found != inode_)
      return absl::DataLossError(
          "another file has taken its place; restart the server to use that");
    TENON_RETURN_IF_ERROR(MakePrivateFolder(std::filesystem::absolute(file_).parent_path()));
    if (const absl::Status locked = LockOutOtherServers(); !locked.ok())
      return absl::DataLossError(locked.message());
    TENON_RETURN_IF_ERROR(WriteCopy());
    inode_ = InodeOf(file_);
    log_inode_ = -1;  // So that all is tried again if it cannot be opened.
    LOG(WARNING) << "the job database " << path_ << " was deleted, and has been written again";
    return Open();
  }

  // It closes the copy before SQLite opens that, since closing any descriptor drops a file's locks.
  absl::Status WriteCopy() {
    TENON_ASSIGN_OR_RETURN(const auto copy, PendingFile::ToReplace(file_));
    TENON_RETURN_IF_ERROR(sql_->Execute("VACUUM INTO ?", {copy->path()}));
    for (const char* suffix : {"-wal", "-shm"}) unlink((file_ + suffix).c_str());
    return copy->Commit(file_, /*sync=*/true);
  }

  const std::string path_;
  const std::string file_;  // Where that leads.
  const std::shared_ptr<std::atomic<int>> generation_ = std::make_shared<std::atomic<int>>(0);
  Descriptor lock_;
  ino_t lock_inode_ = 0;
  ino_t inode_ = 0;
  ino_t log_inode_ = 0;
  std::unique_ptr<Sql> sql_;
};

// A connection to whichever file the Writer has.
class Reader final : public Sql {
 public:
  Reader(std::string path, std::shared_ptr<const std::atomic<int>> generation)
      : path_(std::move(path)), generation_(std::move(generation)) {}

  // Call it once at the start, too: a file that is deleted can no longer be opened.
  absl::Status Follow() {
    const int generation = *generation_;
    if (generation == opened_) return absl::OkStatus();
    TENON_ASSIGN_OR_RETURN(sql_, ConnectToSqlite(path_));
    TENON_RETURN_IF_ERROR(sql_->Script("SELECT 1 FROM jobs LIMIT 1"));  // It opens the log.
    opened_ = generation;
    return absl::OkStatus();
  }

  absl::Status Script(const std::string& sql) override {
    TENON_RETURN_IF_ERROR(Follow());
    return sql_->Script(sql);
  }

  absl::Status Query(const std::string& sql, const std::vector<SqlValue>& values,
                     RowReader read_row) override {
    TENON_RETURN_IF_ERROR(Follow());
    return sql_->Query(sql, values, read_row);
  }

  absl::Status Transact(bool sync, absl::FunctionRef<absl::Status()> body) override {
    TENON_RETURN_IF_ERROR(Follow());
    return sql_->Transact(sync, body);
  }

 private:
  const std::string path_;
  const std::shared_ptr<const std::atomic<int>> generation_;
  int opened_ = 0;
  std::unique_ptr<Sql> sql_;
};

absl::StatusOr<Database> OpenFile(const std::string& path) {
  auto writer = std::make_unique<Writer>(path);
  TENON_RETURN_IF_ERROR(writer->Open());
  auto reader = std::make_unique<Reader>(path, writer->generation());
  TENON_RETURN_IF_ERROR(reader->Follow());
  return Database{.writer = std::move(writer), .reader = std::move(reader)};
}

}  // namespace

absl::StatusOr<Database> OpenSqlite(const std::string& path) {
  absl::StatusOr<Database> database = OpenFile(path);
  if (database.ok()) return database;
  return Annotate(database.status(), absl::StrCat("cannot open the job database ", path));
}

absl::StatusOr<Database> OpenTemporaryDatabase() {
  Database database;
  TENON_ASSIGN_OR_RETURN(database.writer, OpenForWriting(":memory:"));
  return database;
}

}  // namespace tenon
