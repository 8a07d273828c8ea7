// The part of JobStore that deletes old jobs, shortens them, or brings them up to date.

#include <utility>

#include "base/status.h"
#include "server/store/job_store.h"
#include "server/store/rows.h"

namespace tenon {

absl::StatusOr<int> JobStore::Expire(absl::Time end, int limit) {
  return Delete(
      "SELECT position FROM jobs WHERE finish_time_ms BETWEEN 1 AND ? ORDER BY position LIMIT ?",
      {absl::ToUnixMillis(end), limit});
}

absl::StatusOr<int> JobStore::ExpireDelivered(int64_t kept, int limit) {
  return Delete(
      "SELECT position FROM jobs WHERE position <= (SELECT max(position) FROM jobs) - ? AND "
      "is_delivered = 1 ORDER BY position LIMIT ?",
      {kept, limit});
}

absl::StatusOr<int> JobStore::Delete(const std::string& query,
                                     const std::vector<SqlValue>& values) {
  std::vector<int64_t> positions;
  const std::lock_guard lock(writing_);
  TENON_RETURN_IF_ERROR(writer().Transact(/*sync=*/false, [&]() -> absl::Status {
    TENON_RETURN_IF_ERROR(writer().Query(
        query, values, [&](const SqlRow& row) { positions.push_back(row.Integer(0)); }));
    for (const int64_t position : positions) {
      for (const char* rows :
           {"events WHERE job", "tags WHERE job", "specs WHERE job", "jobs WHERE position"}) {
        TENON_RETURN_IF_ERROR(
            writer().Execute(absl::StrCat("DELETE FROM ", rows, " = ?"), {position}));
      }
    }
    return absl::OkStatus();
  }));
  return static_cast<int>(positions.size());
}

void JobStore::NoteDelivery(const std::string& id) {
  const std::lock_guard lock(noting_);
  deliveries_.push_back(id);
}

absl::Status JobStore::SaveDeliveries() {
  std::vector<std::string> ids;
  if (const std::lock_guard lock(noting_); !deliveries_.empty()) ids.swap(deliveries_);
  if (ids.empty()) return absl::OkStatus();
  const std::lock_guard lock(writing_);
  return writer().Transact(/*sync=*/false, [&]() -> absl::Status {
    for (const std::string& id : ids)
      TENON_RETURN_IF_ERROR(
          writer().Execute("UPDATE jobs SET is_delivered = 1 WHERE id = ?", {id}));
    return absl::OkStatus();
  });
}

absl::StatusOr<int64_t> JobStore::BulkBytes() {
  int64_t bytes = 0;
  const std::lock_guard lock(reading());
  TENON_RETURN_IF_ERROR(
      reader().Query("SELECT CAST(coalesce(sum(bulk_bytes), 0) AS BIGINT) FROM jobs "
                     "WHERE bulk_bytes > 0 AND finish_time_ms > 0",
                     {}, [&](const SqlRow& row) { bytes = row.Integer(0); }));
  return bytes;
}

absl::StatusOr<std::vector<BulkyJob>> JobStore::BulkyJobs(int64_t after, int limit) {
  std::vector<BulkyJob> jobs;
  const std::lock_guard lock(reading());
  TENON_RETURN_IF_ERROR(reader().Query(
      "SELECT position, record, bulk_bytes, is_delivered FROM jobs "
      "WHERE bulk_bytes > 0 AND finish_time_ms > 0 AND position > ? ORDER BY position LIMIT ?",
      {after, limit}, [&](const SqlRow& row) {
        BulkyJob job{row.Integer(0), {}, row.Integer(2), row.Integer(3) != 0};
        if (ParseRow(row.Bytes(1), job.record)) jobs.push_back(std::move(job));
      }));
  return jobs;
}

absl::Status JobStore::Shorten(std::span<const ShortJob> jobs) {
  const std::lock_guard lock(writing_);
  return writer().Transact(/*sync=*/false, [&]() -> absl::Status {
    for (const auto& [position, spec, last] : jobs) {
      bool is_bulky = false;  // Another server may have shortened or deleted it.
      TENON_RETURN_IF_ERROR(writer().Query(
          "UPDATE jobs SET bulk_bytes = 0 WHERE position = ? AND bulk_bytes > 0 RETURNING position",
          {position}, [&](const SqlRow&) { is_bulky = true; }));
      if (!is_bulky) continue;
      // After an UPDATE, SQLite would leave each short row a page of its own.
      const auto number = static_cast<int64_t>(last.number());
      TENON_RETURN_IF_ERROR(writer().Execute("DELETE FROM specs WHERE job = ?", {position}));
      TENON_RETURN_IF_ERROR(writer().Execute("INSERT INTO specs VALUES (?, ?)",
                                             {position, SqlBytes{spec.SerializeAsString()}}));
      TENON_RETURN_IF_ERROR(
          writer().Execute("DELETE FROM events WHERE job = ? AND number = ?", {position, number}));
      TENON_RETURN_IF_ERROR(AddEvent(position, number, last));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<std::vector<v1::Job>> JobStore::Ungrouped(int limit) {
  std::vector<v1::Job> jobs;
  const std::lock_guard lock(reading());
  TENON_RETURN_IF_ERROR(
      reader().Query("SELECT id, record FROM jobs WHERE group_name IS NULL LIMIT ?", {limit},
                     [&](const SqlRow& row) {
                       // A corrupt record must not keep the server from starting.
                       if (!ParseRow(row.Bytes(1), jobs.emplace_back())) jobs.back().Clear();
                       jobs.back().set_id(row.Bytes(0));
                     }));
  return jobs;
}

absl::Status JobStore::PutInGroups(std::span<const v1::Job> jobs) {
  const std::lock_guard lock(writing_);
  return writer().Transact(/*sync=*/false, [&]() -> absl::Status {
    for (const v1::Job& job : jobs) {
      TENON_RETURN_IF_ERROR(
          writer().Execute("UPDATE jobs SET group_name = ? WHERE id = ?", {job.group(), job.id()}));
    }
    return absl::OkStatus();
  });
}

}  // namespace tenon
