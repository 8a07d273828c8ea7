#ifndef TENON_SERVER_STORE_JOB_STORE_H_
#define TENON_SERVER_STORE_JOB_STORE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tenon/v1/job.pb.h"
#include "tenon/v1/job_service.pb.h"

namespace tenon {

// A run of one job's events.
struct EventPage {
  std::vector<v1::JobEvent> events;
  // Whether the job has ended, and has no event after these.
  bool last = false;
};

// Keeps jobs and their events. Each call is atomic and thread-safe; an unknown id gives kNotFound.
//
// A job's outcome is kept once, in its last event: the records that go in have none, and Get alone
// adds it.
class JobStore {
 public:
  virtual ~JobStore() = default;

  // Adds a job with no events, and syncs. A key that is not empty must be new.
  virtual absl::Status Add(const v1::Job& job, const v1::JobSpec& spec,
                           const std::string& idempotency_key) = 0;

  // Replaces a job's record, and adds `event` under the job's next number. Syncs if the record has
  // a finish time; a job that already had one is not changed, and gives kFailedPrecondition.
  virtual absl::Status Append(const v1::Job& job, v1::JobEvent event) = 0;

  // The id of the job that was added with this key, if there is one.
  virtual absl::StatusOr<std::optional<std::string>> FindByKey(const std::string& key) = 0;

  virtual absl::StatusOr<v1::Job> Get(const std::string& id) = 0;
  virtual absl::StatusOr<v1::JobSpec> SpecOf(const std::string& id) = 0;

  // The first `limit` of the events whose numbers are above `after`.
  virtual absl::StatusOr<EventPage> Events(const std::string& id, int64_t after, int limit) = 0;

  // The jobs that the request selects, newest first. Its limit is taken as it is.
  virtual absl::StatusOr<std::vector<v1::Job>> List(const v1::ListRequest& request) = 0;

  // The jobs with no finish time, oldest first.
  virtual absl::StatusOr<std::vector<v1::Job>> Unfinished() = 0;
};

}  // namespace tenon

#endif  // TENON_SERVER_STORE_JOB_STORE_H_
