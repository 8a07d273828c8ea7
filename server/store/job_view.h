#ifndef TENON_SERVER_STORE_JOB_VIEW_H_
#define TENON_SERVER_STORE_JOB_VIEW_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/status.h"
#include "server/store/job_store.h"

namespace tenon {

// The jobs that one caller may see, with JobStore's calls for reading them. Any other job is
// kNotFound, like one that never was.
class JobView {
 public:
  JobView(JobStore& store, GroupFilter group) : store_(store), group_(std::move(group)) {}

  absl::Status Require(const std::string& id) const { return store_.Require(id, group_); }

  absl::StatusOr<v1::Job> Get(const std::string& id) const {
    TENON_RETURN_IF_ERROR(Require(id));
    return store_.Get(id);
  }
  absl::StatusOr<v1::JobSpec> SpecOf(const std::string& id) const {
    TENON_RETURN_IF_ERROR(Require(id));
    return store_.SpecOf(id);
  }
  absl::StatusOr<EventPage> Events(const std::string& id, int64_t after, int limit) const {
    TENON_RETURN_IF_ERROR(Require(id));
    return store_.Events(id, after, limit);
  }

  absl::StatusOr<std::vector<v1::Job>> List(const v1::ListRequest& request) const {
    return store_.List(request, group_);
  }
  absl::StatusOr<std::vector<v1::Job>> Benchmarks(const std::string& name, int limit) const {
    return store_.Benchmarks(name, limit, group_);
  }
  absl::StatusOr<Backlog> Unfinished(int limit) const { return store_.Unfinished(limit, group_); }

  // Without the ids of the other jobs.
  v1::ListRunnersResponse Redact(v1::ListRunnersResponse fleet) const {
    for (v1::RunnerStatus& runner : *fleet.mutable_runners()) {
      for (std::string& job : *runner.mutable_jobs()) {
        if (!Require(job).ok()) job.clear();
      }
    }
    return fleet;
  }

 private:
  JobStore& store_;
  const GroupFilter group_;
};

}  // namespace tenon

#endif  // TENON_SERVER_STORE_JOB_VIEW_H_
