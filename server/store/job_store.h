#ifndef TENON_SERVER_STORE_JOB_STORE_H_
#define TENON_SERVER_STORE_JOB_STORE_H_

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/store/sql.h"
#include "tenon/v1/job.pb.h"
#include "tenon/v1/job_service.pb.h"

namespace tenon {

// Selects the jobs of one group, or with none, those of all.
using GroupFilter = std::optional<std::string>;

// A run of one job's events.
struct EventPage {
  std::vector<v1::JobEvent> events;
  // Whether the job has ended, and has no event after these.
  bool last = false;
};

// The jobs that have not ended, on every server, apart from children.
struct Backlog {
  int64_t count = 0;
  std::vector<v1::Job> oldest;
};

struct JobChange {
  enum class Kind : uint8_t {
    // A new job with its spec and its first event. kAlreadyExists if another has the key.
    kAdd,
    // A new record and its next event. kFailedPrecondition if the job has ended, or has another
    // holder.
    kAppend,
    // The same, whoever holds it.
    kSeize,
    // Passes it to the server `heir`.
    kOffer,
  };

  Kind kind;
  v1::Job job;
  v1::JobEvent event;
  v1::JobSpec spec;
  std::string key;  // For idempotency. Empty for none.
  std::string heir;
};

struct ClaimedJob {
  v1::Job record;
  bool was_offered = false;  // Otherwise its holder is gone.
};

// An ended job whose spec or last event is large.
struct BulkyJob {
  int64_t position = 0;
  v1::Job record;
  int64_t bytes = 0;
  bool is_delivered = false;
};

// What takes its place.
struct ShortJob {
  int64_t position = 0;
  v1::JobSpec spec;
  v1::JobEvent last;
};

struct GroupSchedules {
  std::string group;
  v1::TuningRecords records;
};

// Another server on the same database.
struct Peer {
  std::string id;
  v1::ListRunnersResponse runners;
};

// What other servers have done.
struct News {
  std::vector<std::string> changed;  // The jobs with new events.
  std::vector<std::string> seized;
  bool has_offer = false;  // To this server.
};

// One server's view of the jobs and their events. Each call is atomic and thread-safe; an unknown
// id gives kNotFound.
//
// A job that has not ended has one holder, the server that alone may add events to it. Another may
// take it over once the holder stops saying that it is alive, and the holder's later events are
// then refused. So a job has one outcome, however many servers have worked on it. That is kept in
// its last event: the records that go in have none, and Get alone adds it.
class JobStore {
 public:
  explicit JobStore(Database database);

  // Makes the changes in one transaction, and returns what came of each. It syncs if one adds or
  // ends a job. After kUnavailable, it is safe to repeat.
  absl::StatusOr<std::vector<absl::Status>> Apply(std::span<const JobChange> changes);

  // Becomes the holder of the oldest of the jobs that were offered to this server, or that no live
  // one holds.
  absl::StatusOr<std::vector<ClaimedJob>> Claim(absl::Time now, int limit);

  // Deletes up to `limit` of the jobs that ended before this time, and returns their number.
  absl::StatusOr<int> Expire(absl::Time end, int limit);

  // Likewise, of the delivered jobs other than the newest `kept` jobs.
  absl::StatusOr<int> ExpireDelivered(int64_t kept, int limit);

  // Notes that a client has been sent the job's last event. SaveDeliveries stores such notes.
  void NoteDelivery(const std::string& id);
  absl::Status SaveDeliveries();

  // The sum of BulkyJob.bytes, and the part of it that this object has ever added.
  absl::StatusOr<int64_t> BulkBytes();
  int64_t added_bulk_bytes() const { return added_bulk_bytes_; }
  // The oldest after a position.
  absl::StatusOr<std::vector<BulkyJob>> BulkyJobs(int64_t after, int limit);
  // Replaces their specs and their last events, after which they are bulky no more.
  absl::Status Shorten(std::span<const ShortJob> jobs);

  // Some of the jobs that are older than groups. Only a view of all groups has them, until they are
  // put in that of their token.
  absl::StatusOr<std::vector<v1::Job>> Ungrouped(int limit);
  absl::Status PutInGroups(std::span<const v1::Job> jobs);

  // Puts the database back if its file has been deleted, as every change does.
  absl::Status Check();

  // The id of the job that was added with this key, if there is one.
  absl::StatusOr<std::optional<std::string>> FindByKey(const std::string& key);

  // With a group: kNotFound, as for an unknown id, unless the job is that group's.
  absl::Status Require(const std::string& id, const GroupFilter& group);

  absl::StatusOr<v1::Job> Get(const std::string& id);
  absl::StatusOr<v1::JobSpec> SpecOf(const std::string& id);
  absl::StatusOr<v1::JobEvent> LastEvent(const std::string& id);

  // The first `limit` of the events whose numbers are above `after`.
  absl::StatusOr<EventPage> Events(const std::string& id, int64_t after, int limit);

  // The jobs that the request selects, newest first. Its limit is taken as it is.
  absl::StatusOr<std::vector<v1::Job>> List(const v1::ListRequest& request,
                                            const GroupFilter& group);
  absl::StatusOr<std::vector<v1::Job>> ChildrenOf(const std::string& id);
  // The newest of those with this name, newest first.
  absl::StatusOr<std::vector<v1::Job>> Benchmarks(const std::string& name, int limit,
                                                  const GroupFilter& group);
  absl::StatusOr<Backlog> Unfinished(int limit, const GroupFilter& group);

  // The rest are for a database that is shared.
  bool is_shared() const { return database_.listener != nullptr; }

  // Says that this server is alive until then, with these runners. Returns the others that are
  // alive now.
  absl::StatusOr<std::vector<Peer>> Announce(absl::Time now, absl::Time until,
                                             const v1::ListRunnersResponse& runners);

  absl::Status ShareSchedules(const GroupSchedules& schedules);
  // All that were ever shared, oldest first; or none, if there have been just `known` such calls.
  absl::StatusOr<std::vector<GroupSchedules>> SharedSchedules(int64_t known);

  // For one thread. See SqlListener::Await.
  absl::StatusOr<News> AwaitNews(absl::Duration patience);

 private:
  struct JobRow {
    int64_t position = 0;
    int64_t event_count = 0;
    bool finished = false;
  };

  Sql& writer() { return *database_.writer; }
  Sql& reader() { return database_.reader != nullptr ? *database_.reader : writer(); }
  std::mutex& reading() { return database_.reader != nullptr ? reading_ : writing_; }

  // These give a change's own failure in `outcome`, and return the database's.
  absl::Status Add(const JobChange& change, absl::Status& outcome);
  absl::Status Append(const JobChange& change, absl::Status& outcome);
  absl::Status Offer(const JobChange& change);
  absl::Status AddEvent(int64_t position, int64_t number, v1::JobEvent event);
  absl::Status Tell(char kind, const std::string& subject);

  absl::StatusOr<JobRow> Find(const std::string& id, const GroupFilter& group = std::nullopt);
  // Deletes the jobs whose positions the query gives.
  absl::StatusOr<int> Delete(const std::string& query, const std::vector<SqlValue>& values);

  const std::string id_;
  Database database_;
  std::mutex writing_;
  std::mutex reading_;
  // Jobs that this server may hold without knowing, since a claim or an offer failed.
  std::set<std::string> in_doubt_;
  std::atomic<int64_t> added_bulk_bytes_ = 0;

  std::mutex noting_;
  std::vector<std::string> deliveries_;
};

// Random rather than counted, so that an id from elsewhere names nothing here.
std::string NewId();

}  // namespace tenon

#endif  // TENON_SERVER_STORE_JOB_STORE_H_
