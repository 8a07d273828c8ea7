#include "server/store/job_store.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/random/random.h"
#include "absl/strings/escaping.h"
#include "base/status.h"
#include "server/store/rows.h"

namespace tenon {
namespace {

using Kind = JobChange::Kind;

// A piece of news is the id of the server that tells it, one of these, and the id of a job or of an
// heir.
constexpr char kChanged = '+';
constexpr char kSeized = '!';
constexpr char kOffered = '>';

// A smaller spec or event is kept whole for as long as its job is.
int64_t BulkOf(const google::protobuf::Message& message) {
  constexpr int64_t kLeastBytes = 2048;
  const auto bytes = static_cast<int64_t>(message.ByteSizeLong());
  return bytes >= kLeastBytes ? bytes : 0;
}

absl::StatusOr<v1::JobEvent> LastEventAt(Sql& sql, int64_t position) {
  return SelectOne<v1::JobEvent>(
      sql, "SELECT event FROM events WHERE job = ? ORDER BY number DESC LIMIT 1", {position});
}

// A condition to append to a query, whose value it appends to `values`.
std::string InGroup(const GroupFilter& group, std::vector<SqlValue>& values) {
  if (!group) return "";
  values.emplace_back(*group);
  return " AND group_name = ?";
}

}  // namespace

std::string NewId() {
  thread_local absl::BitGen random;
  return absl::StrCat(absl::Hex(absl::Uniform<uint64_t>(random), absl::kZeroPad16));
}

JobStore::JobStore(Database database) : id_(NewId()), database_(std::move(database)) {}

// Writing.

absl::StatusOr<std::vector<absl::Status>> JobStore::Apply(std::span<const JobChange> changes) {
  const bool sync = std::ranges::any_of(changes, [](const JobChange& each) {
    return each.kind == Kind::kAdd || each.job.finish_time_ms() != 0;
  });
  std::vector<absl::Status> outcomes(changes.size());
  const std::lock_guard lock(writing_);
  absl::Status status = writer().Transact(sync, [&]() -> absl::Status {
    for (size_t i = 0; i < changes.size(); ++i) {
      const JobChange& change = changes[i];
      TENON_RETURN_IF_ERROR(change.kind == Kind::kAdd     ? Add(change, outcomes[i])
                            : change.kind == Kind::kOffer ? Offer(change)
                                                          : Append(change, outcomes[i]));
    }
    return absl::OkStatus();
  });
  if (status.ok()) return outcomes;
  for (const JobChange& change : changes) {
    if (change.kind == Kind::kOffer && !absl::IsUnavailable(status))
      in_doubt_.insert(change.job.id());
  }
  return status;
}

absl::Status JobStore::Add(const JobChange& change, absl::Status& outcome) {
  const v1::Job& job = change.job;
  int64_t position = -1;
  TENON_RETURN_IF_ERROR(writer().Query(
      "INSERT INTO jobs (id, idempotency_key, submit_time_ms, event_count, record, holder, name, "
      "kind, group_name, parent, bulk_bytes) VALUES (?, NULLIF(?, ''), ?, 1, ?, ?, ?, ?, ?, ?, ?) "
      "ON CONFLICT DO NOTHING RETURNING position",
      {job.id(), change.key, job.submit_time_ms(), SqlBytes{job.SerializeAsString()}, id_,
       job.name(), int64_t{job.kind()}, job.group(), job.parent(), BulkOf(change.spec)},
      [&](const SqlRow& row) { position = row.Integer(0); }));
  if (position < 0) {
    // Unless an earlier try of this very change was committed after all.
    outcome = absl::AlreadyExistsError("another job has the key");
    return writer().Query("SELECT position FROM jobs WHERE id = ?", {job.id()},
                          [&](const SqlRow&) { outcome = absl::OkStatus(); });
  }
  for (const auto& [key, value] : job.tags())
    TENON_RETURN_IF_ERROR(
        writer().Execute("INSERT INTO tags VALUES (?, ?, ?)", {key, value, position}));
  TENON_RETURN_IF_ERROR(writer().Execute("INSERT INTO specs VALUES (?, ?)",
                                         {position, SqlBytes{change.spec.SerializeAsString()}}));
  return AddEvent(position, 1, change.event);
}

absl::Status JobStore::Append(const JobChange& change, absl::Status& outcome) {
  const v1::Job& job = change.job;
  const bool seizes = change.kind == Kind::kSeize;
  const bool ends = job.finish_time_ms() != 0;
  std::optional<JobRow> changed;
  TENON_RETURN_IF_ERROR(writer().Query(
      "UPDATE jobs SET finish_time_ms = ?, event_count = event_count + 1, record = ?, "
      "bulk_bytes = bulk_bytes + ? "
      "WHERE id = ? AND finish_time_ms = 0 AND (holder = ? AND is_offered = 0 OR ? = 1) "
      "RETURNING position, event_count, bulk_bytes",
      {job.finish_time_ms(), SqlBytes{job.SerializeAsString()}, ends ? BulkOf(change.event) : 0,
       job.id(), id_, seizes ? 1 : 0},
      [&](const SqlRow& row) {
        changed = {row.Integer(0), row.Integer(1)};
        if (ends) added_bulk_bytes_ += row.Integer(2);
      }));
  if (!changed) {
    outcome = absl::FailedPreconditionError("the job has ended, or another server has it");
    return absl::OkStatus();
  }
  TENON_RETURN_IF_ERROR(AddEvent(changed->position, changed->event_count, change.event));
  return Tell(seizes ? kSeized : kChanged, job.id());
}

absl::Status JobStore::Offer(const JobChange& change) {
  TENON_RETURN_IF_ERROR(writer().Execute(
      "UPDATE jobs SET holder = ?, is_offered = 1 WHERE id = ? AND holder = ? AND is_offered = 0",
      {change.heir, change.job.id(), id_}));
  return Tell(kOffered, change.heir);
}

absl::Status JobStore::AddEvent(int64_t position, int64_t number, v1::JobEvent event) {
  event.set_number(number);
  return writer().Execute("INSERT INTO events VALUES (?, ?, ?)",
                          {position, number, SqlBytes{event.SerializeAsString()}});
}

absl::Status JobStore::Tell(char kind, const std::string& subject) {
  if (!is_shared()) return absl::OkStatus();
  return writer().Execute(
      absl::StrCat("SELECT pg_notify('", kNewsChannel, "', encode(?, 'escape'))"),
      {id_ + kind + subject});
}

absl::StatusOr<std::vector<ClaimedJob>> JobStore::Claim(absl::Time now, int limit) {
  std::vector<ClaimedJob> claimed;
  const auto take = [&](const SqlRow& row) {
    ClaimedJob& job = claimed.emplace_back(v1::Job(), row.Integer(2) != 0);
    // A corrupt record must not keep the server from starting. Its job can still end.
    if (!ParseRow(row.Bytes(1), job.record)) job.record.Clear();
    job.record.set_id(row.Bytes(0));
  };
  const std::string unfinished =
      "SELECT id, record, is_offered FROM jobs WHERE finish_time_ms = 0 AND ";
  const std::lock_guard lock(writing_);
  absl::Status status = writer().Transact(/*sync=*/false, [&]() -> absl::Status {
    for (const std::string& id : in_doubt_)
      TENON_RETURN_IF_ERROR(
          writer().Query(unfinished + "id = ? AND holder = ? AND is_offered = 0", {id, id_}, take));
    TENON_RETURN_IF_ERROR(
        writer().Query(unfinished +
                           "(holder = ? AND is_offered = 1 OR holder <> ? AND holder NOT IN "
                           "(SELECT id FROM servers WHERE alive_until_ms > ?)) "
                           "ORDER BY position LIMIT ?" +
                           (is_shared() ? " FOR UPDATE SKIP LOCKED" : ""),
                       {id_, id_, absl::ToUnixMillis(now), limit}, take));
    for (const ClaimedJob& job : claimed)
      TENON_RETURN_IF_ERROR(writer().Execute(
          "UPDATE jobs SET holder = ?, is_offered = 0 WHERE id = ?", {id_, job.record.id()}));
    return absl::OkStatus();
  });
  if (!status.ok()) {
    for (const ClaimedJob& job : claimed) in_doubt_.insert(job.record.id());
    return status;
  }
  in_doubt_.clear();
  return claimed;
}

absl::Status JobStore::Check() {
  const std::lock_guard lock(writing_);
  return writer().Transact(/*sync=*/false, absl::OkStatus);
}

// Reading.

absl::StatusOr<std::optional<std::string>> JobStore::FindByKey(const std::string& key) {
  const std::lock_guard lock(reading());
  std::optional<std::string> id;
  TENON_RETURN_IF_ERROR(reader().Query("SELECT id FROM jobs WHERE idempotency_key = ?", {key},
                                       [&](const SqlRow& row) { id = row.Bytes(0); }));
  return id;
}

absl::Status JobStore::Require(const std::string& id, const GroupFilter& group) {
  if (!group) return absl::OkStatus();
  const std::lock_guard lock(reading());
  return Find(id, group).status();
}

absl::StatusOr<v1::Job> JobStore::Get(const std::string& id) {
  const std::lock_guard lock(reading());
  TENON_ASSIGN_OR_RETURN(JobRow row, Find(id));
  TENON_ASSIGN_OR_RETURN(
      v1::Job job,
      SelectOne<v1::Job>(reader(), "SELECT record FROM jobs WHERE position = ?", {row.position}));
  if (job.finish_time_ms() == 0) return job;
  TENON_ASSIGN_OR_RETURN(v1::JobEvent last, LastEventAt(reader(), row.position));
  if (last.has_result()) job.mutable_result()->Swap(last.mutable_result());
  if (last.has_error()) job.mutable_error()->Swap(last.mutable_error());
  return job;
}

absl::StatusOr<v1::JobSpec> JobStore::SpecOf(const std::string& id) {
  const std::lock_guard lock(reading());
  TENON_ASSIGN_OR_RETURN(const JobRow row, Find(id));
  return SelectOne<v1::JobSpec>(reader(), "SELECT spec FROM specs WHERE job = ?", {row.position});
}

absl::StatusOr<v1::JobEvent> JobStore::LastEvent(const std::string& id) {
  const std::lock_guard lock(reading());
  TENON_ASSIGN_OR_RETURN(const JobRow row, Find(id));
  return LastEventAt(reader(), row.position);
}

absl::StatusOr<EventPage> JobStore::Events(const std::string& id, int64_t after, int limit) {
  const std::lock_guard lock(reading());
  TENON_ASSIGN_OR_RETURN(const JobRow row, Find(id));
  EventPage page{.last = row.finished && row.event_count - limit <= after};
  if (row.event_count <= after) return page;
  TENON_ASSIGN_OR_RETURN(
      page.events,
      Select<v1::JobEvent>(
          reader(), "SELECT event FROM events WHERE job = ? AND number > ? ORDER BY number LIMIT ?",
          {row.position, after, limit}));
  return page;
}

absl::StatusOr<std::vector<v1::Job>> JobStore::List(const v1::ListRequest& request,
                                                    const GroupFilter& group) {
  const std::lock_guard lock(reading());
  JobRow end{.position = std::numeric_limits<int64_t>::max()};
  if (!request.before().empty()) {
    TENON_ASSIGN_OR_RETURN(end, Find(request.before(), group));
  }
  std::string sql = "SELECT record FROM jobs WHERE position < ? AND submit_time_ms >= ?";
  std::vector<SqlValue> values = {end.position, request.since_ms()};
  sql += InGroup(group, values);
  // The second condition lets the index of children serve.
  sql += request.parent().empty() ? " AND parent = ?" : " AND parent = ? AND parent <> ''";
  values.emplace_back(request.parent());
  if (!request.name().empty()) {
    sql += " AND name = ?";
    values.emplace_back(request.name());
  }
  for (const auto& [key, value] : request.tags()) {
    sql += " AND position IN (SELECT job FROM tags WHERE key = ? AND value = ?)";
    values.insert(values.end(), {key, value});
  }
  sql += " ORDER BY position DESC LIMIT ?";
  values.emplace_back(request.limit());
  return Select<v1::Job>(reader(), sql, values);
}

absl::StatusOr<std::vector<v1::Job>> JobStore::ChildrenOf(const std::string& id) {
  v1::ListRequest request;
  request.set_parent(id);
  request.set_limit(std::numeric_limits<int32_t>::max());
  return List(request, std::nullopt);
}

absl::StatusOr<std::vector<v1::Job>> JobStore::Benchmarks(const std::string& name, int limit,
                                                          const GroupFilter& group) {
  std::vector<SqlValue> values = {name, int64_t{v1::JOB_KIND_BENCH}};
  const std::string sql = "SELECT record FROM jobs WHERE name = ? AND kind = ?" +
                          InGroup(group, values) + " ORDER BY position DESC LIMIT ?";
  values.emplace_back(limit);
  const std::lock_guard lock(reading());
  return Select<v1::Job>(reader(), sql, values);
}

absl::StatusOr<Backlog> JobStore::Unfinished(int limit, const GroupFilter& group) {
  std::vector<SqlValue> values;
  const std::string rows =
      "FROM jobs WHERE finish_time_ms = 0 AND parent = ''" + InGroup(group, values);
  const std::lock_guard lock(reading());
  Backlog backlog;
  TENON_RETURN_IF_ERROR(reader().Query("SELECT count(*) " + rows, values,
                                       [&](const SqlRow& row) { backlog.count = row.Integer(0); }));
  values.emplace_back(limit);
  TENON_ASSIGN_OR_RETURN(
      backlog.oldest,
      Select<v1::Job>(reader(), "SELECT record " + rows + " ORDER BY position LIMIT ?", values));
  return backlog;
}

absl::StatusOr<JobStore::JobRow> JobStore::Find(const std::string& id, const GroupFilter& group) {
  std::vector<SqlValue> values = {id};
  const std::string sql = "SELECT position, event_count, finish_time_ms FROM jobs WHERE id = ?" +
                          InGroup(group, values);
  std::optional<JobRow> found;
  TENON_RETURN_IF_ERROR(reader().Query(sql, values, [&](const SqlRow& row) {
    found = {row.Integer(0), row.Integer(1), row.Integer(2) != 0};
  }));
  if (found) return *found;
  return absl::NotFoundError(absl::StrCat("there is no job \"", absl::CHexEscape(id), "\""));
}

// Other servers.

absl::StatusOr<std::vector<Peer>> JobStore::Announce(absl::Time now, absl::Time until,
                                                     const v1::ListRunnersResponse& runners) {
  std::vector<Peer> peers;
  const std::lock_guard lock(writing_);
  TENON_RETURN_IF_ERROR(writer().Transact(/*sync=*/false, [&]() -> absl::Status {
    TENON_RETURN_IF_ERROR(
        writer().Execute("INSERT INTO servers VALUES (?, ?, ?) ON CONFLICT (id) DO UPDATE SET "
                         "alive_until_ms = excluded.alive_until_ms, runners = excluded.runners",
                         {id_, absl::ToUnixMillis(until), SqlBytes{runners.SerializeAsString()}}));
    TENON_RETURN_IF_ERROR(
        writer().Execute("DELETE FROM servers WHERE id IN (SELECT id FROM servers WHERE "
                         "alive_until_ms <= ? FOR UPDATE SKIP LOCKED)",
                         {absl::ToUnixMillis(now)}));
    return writer().Query(
        "SELECT id, runners FROM servers WHERE id <> ? AND alive_until_ms > ? ORDER BY id",
        {id_, absl::ToUnixMillis(now)}, [&](const SqlRow& row) {
          Peer& peer = peers.emplace_back(std::string(row.Bytes(0)));
          if (!peer.runners.ParseFromString(row.Bytes(1))) peer.runners.Clear();
        });
  }));
  return peers;
}

absl::Status JobStore::ShareSchedules(const GroupSchedules& schedules) {
  const std::lock_guard lock(writing_);
  return writer().Transact(/*sync=*/true, [&] {
    return writer().Execute("INSERT INTO schedules (group_name, records) VALUES (?, ?)",
                            {schedules.group, SqlBytes{schedules.records.SerializeAsString()}});
  });
}

absl::StatusOr<std::vector<GroupSchedules>> JobStore::SharedSchedules(int64_t known) {
  std::vector<GroupSchedules> all;
  bool are_sound = true;
  const std::lock_guard lock(reading());
  // Rows may become visible out of their order, so a count tells more than the last position.
  TENON_RETURN_IF_ERROR(reader().Query(
      "SELECT group_name, records FROM schedules WHERE (SELECT count(*) FROM schedules) <> ? "
      "ORDER BY position",
      {known}, [&](const SqlRow& row) {
        GroupSchedules& schedules = all.emplace_back(std::string(row.Bytes(0)));
        are_sound = ParseRow(row.Bytes(1), schedules.records) && are_sound;
      }));
  if (!are_sound) return CorruptRow();
  return all;
}

absl::StatusOr<News> JobStore::AwaitNews(absl::Duration patience) {
  TENON_ASSIGN_OR_RETURN(const std::vector<std::string> pieces,
                         database_.listener->Await(patience));
  News news;
  for (const std::string& piece : pieces) {
    if (piece.size() <= id_.size() || piece.starts_with(id_)) continue;
    const char kind = piece[id_.size()];
    const std::string subject = piece.substr(id_.size() + 1);
    if (kind == kOffered) news.has_offer = news.has_offer || subject == id_;
    if (kind == kSeized) news.seized.push_back(subject);
    if (kind != kOffered) news.changed.push_back(subject);
  }
  return news;
}

}  // namespace tenon
