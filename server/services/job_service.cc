#include <algorithm>
#include <cstdint>
#include <limits>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "base/rpc/channel.h"
#include "base/status.h"
#include "server/scheduler/admission.h"
#include "server/scheduler/scheduler.h"
#include "server/services/services.h"
#include "server/store/journal.h"
#include "tenon/v1/job_service.grpc.pb.h"

namespace tenon {
namespace {

constexpr int kEventsPerPage = 64;
constexpr uint32_t kDefaultListLimit = 100;
constexpr uint32_t kMaxListLimit = 1000;

using EventWriter = grpc::ServerWriteReactor<v1::JobEvent>;

// A stream that ends at once. Like the next class, it deletes itself when gRPC is done with it.
class RefusedStream final : public EventWriter {
 public:
  explicit RefusedStream(const absl::Status& status) { Finish(ToGrpc(status)); }

  void OnDone() override { delete this; }
};

// Sends a job's events, a page at a time, as fast as the client takes them.
class EventStream final : public EventWriter, private Journal::Watcher {
 public:
  EventStream(Journal& journal, std::string job, uint64_t after)
      : journal_(journal),
        job_(std::move(job)),
        after_(
            static_cast<int64_t>(std::min<uint64_t>(after, std::numeric_limits<int64_t>::max()))) {
    // In this order, so that no event falls between the two.
    journal_.Watch(job_, *this);
    Wake();
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    writing_ = false;
    if (!ok) abandoned_ = absl::CancelledError();
    Continue();
  }

  void OnCancel() override { Abandon(absl::CancelledError()); }

  void OnDone() override {
    journal_.Unwatch(job_, *this);
    delete this;
  }

 private:
  void Wake() override {
    const std::lock_guard lock(mutex_);
    Continue();
  }

  void Abandon(const absl::Status& reason) override {
    const std::lock_guard lock(mutex_);
    abandoned_ = reason;
    Continue();
  }

  // Starts the next write or ends the stream, if either is due.
  void Continue() {
    if (writing_ || finished_) return;
    if (!abandoned_.ok()) return End(abandoned_);
    if (next_ == page_.events.size() && !page_.last) {
      absl::StatusOr<EventPage> page = journal_.store().Events(job_, after_, kEventsPerPage);
      if (!page.ok()) return End(page.status());
      page_ = *std::move(page);
      next_ = 0;
    }
    if (next_ < page_.events.size()) {
      const v1::JobEvent& event = page_.events[next_++];
      after_ = static_cast<int64_t>(event.number());
      writing_ = true;
      StartWrite(&event);
    } else if (page_.last) {
      End(absl::OkStatus());
    }
  }

  void End(const absl::Status& status) {
    finished_ = true;
    Finish(ToGrpc(status));
  }

  Journal& journal_;
  const std::string job_;

  std::mutex mutex_;
  int64_t after_;
  EventPage page_;
  size_t next_ = 0;  // In the page.
  bool writing_ = false;
  bool finished_ = false;
  absl::Status abandoned_;
};

using JobServiceBase = v1::Jobs::WithCallbackMethod_SubmitAndWatch<
    v1::Jobs::WithCallbackMethod_Watch<v1::Jobs::Service>>;

class JobService final : public JobServiceBase {
 public:
  JobService(Scheduler& scheduler, Journal& journal) : scheduler_(scheduler), journal_(journal) {}

  grpc::Status Submit(grpc::ServerContext* /*context*/, const v1::SubmitRequest* request,
                      v1::Job* response) override {
    const absl::StatusOr<std::string> id = scheduler_.Submit(*request);
    return id.ok() ? Describe(*id, *response) : ToGrpc(id.status());
  }

  EventWriter* SubmitAndWatch(grpc::CallbackServerContext* /*context*/,
                              const v1::SubmitRequest* request) override {
    absl::StatusOr<std::string> id = scheduler_.Submit(*request);
    if (!id.ok()) return new RefusedStream(id.status());
    return new EventStream(journal_, *std::move(id), 0);
  }

  EventWriter* Watch(grpc::CallbackServerContext* /*context*/,
                     const v1::WatchRequest* request) override {
    return new EventStream(journal_, request->job(), request->after());
  }

  grpc::Status Get(grpc::ServerContext* /*context*/, const v1::GetRequest* request,
                   v1::Job* response) override {
    return Describe(request->job(), *response);
  }

  grpc::Status List(grpc::ServerContext* /*context*/, const v1::ListRequest* request,
                    v1::ListResponse* response) override {
    if (const absl::Status status = CheckTags(request->tags()); !status.ok()) return ToGrpc(status);
    v1::ListRequest bounded = *request;
    bounded.set_limit(request->limit() == 0 ? kDefaultListLimit
                                            : std::min(request->limit(), kMaxListLimit));
    const absl::StatusOr<std::vector<v1::Job>> jobs = journal_.store().List(bounded);
    if (jobs.ok()) response->mutable_jobs()->Assign(jobs->begin(), jobs->end());
    return ToGrpc(jobs.status());
  }

  grpc::Status Cancel(grpc::ServerContext* /*context*/, const v1::CancelRequest* request,
                      v1::Job* response) override {
    scheduler_.Cancel(request->job());
    return Describe(request->job(), *response);
  }

  grpc::Status ListRunners(grpc::ServerContext* /*context*/,
                           const v1::ListRunnersRequest* /*request*/,
                           v1::ListRunnersResponse* response) override {
    *response = scheduler_.ListRunners();
    return grpc::Status::OK;
  }

 private:
  grpc::Status Describe(const std::string& id, v1::Job& response) {
    absl::StatusOr<v1::Job> job = journal_.store().Get(id);
    if (!job.ok()) return ToGrpc(job.status());
    response = *std::move(job);
    return grpc::Status::OK;
  }

  Scheduler& scheduler_;
  Journal& journal_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeJobService(Scheduler& scheduler, Journal& journal) {
  return std::make_unique<JobService>(scheduler, journal);
}

}  // namespace tenon
