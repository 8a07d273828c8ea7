#include <algorithm>
#include <cstdint>
#include <future>
#include <limits>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "base/rpc/channel.h"
#include "base/status.h"
#include "server/compile/tuned_schedules.h"
#include "server/scheduler/admission.h"
#include "server/scheduler/scheduler.h"
#include "server/services/gate.h"
#include "server/services/services.h"
#include "server/store/job_view.h"
#include "server/store/journal.h"
#include "tenon/v1/job_service.grpc.pb.h"

namespace tenon {
namespace {

constexpr int kEventsPerPage = 64;
constexpr uint32_t kDefaultListLimit = 100;
constexpr uint32_t kMaxListLimit = 1000;

using EventWriter = grpc::ServerWriteReactor<v1::JobEvent>;

// Sends a job's events, a page at a time, as fast as the client takes them. It deletes itself when
// gRPC is done with it, which is not before Start.
class EventStream final : public EventWriter, private Journal::Watcher {
 public:
  EventStream(Gate& gate, const grpc::ServerContextBase& call, Journal& journal, uint64_t after)
      : gate_(gate),
        call_(call),
        journal_(journal),
        after_(
            static_cast<int64_t>(std::min<uint64_t>(after, std::numeric_limits<int64_t>::max()))) {}

  // Call it once, with the id of a job that the caller may see, or a refusal.
  void Start(const absl::StatusOr<std::string>& job) {
    job_ = job.value_or("");
    // In this order, so that no event falls between the two.
    journal_.Watch(job_, *this);
    const std::lock_guard lock(mutex_);
    started_ = true;
    if (!job.ok()) abandoned_ = job.status();
    Continue();
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    writing_ = false;
    if (!ok) return End(absl::CancelledError());
    Continue();
  }

  void OnCancel() override { Abandon(absl::CancelledError()); }

  void OnDone() override {
    journal_.Unwatch(job_, *this);
    std::unique_lock{mutex_}.unlock();  // Whoever finished the stream may not have let go yet.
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
    if (!started_ || writing_ || finished_) return;
    // The events that are in hand go out first, so that a server that stops tells of the jobs that
    // it finished.
    if (next_ == page_.events.size() && !page_.last) {
      if (!abandoned_.ok()) return End(abandoned_);
      if (const absl::Status pass = gate_.Readmit(call_, {kClientRole}); !pass.ok())
        return End(pass);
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
      if (!page_.events.empty()) journal_.store().NoteDelivery(job_);
      End(absl::OkStatus());
    }
  }

  void End(const absl::Status& status) {
    finished_ = true;
    Finish(ToGrpc(status));
  }

  Gate& gate_;
  const grpc::ServerContextBase& call_;
  Journal& journal_;
  std::string job_;

  std::mutex mutex_;
  int64_t after_;
  EventPage page_;
  size_t next_ = 0;  // In the page.
  bool started_ = false;
  bool writing_ = false;
  bool finished_ = false;
  absl::Status abandoned_;
};

absl::StatusOr<std::string> IfVisible(const JobView& view, const std::string& id) {
  TENON_RETURN_IF_ERROR(view.Require(id));
  return id;
}

using JobServiceBase = v1::Jobs::WithCallbackMethod_SubmitAndWatch<
    v1::Jobs::WithCallbackMethod_Watch<v1::Jobs::Service>>;

class JobService final : public JobServiceBase {
 public:
  JobService(Gate& gate, Scheduler& scheduler, Journal& journal, const TunedSchedules& schedules,
             v1::ServerDescription description)
      : gate_(gate),
        scheduler_(scheduler),
        journal_(journal),
        schedules_(schedules),
        description_(std::move(description)) {}

  grpc::Status Submit(grpc::ServerContext* context, const v1::SubmitRequest* request,
                      v1::Job* response) override {
    return Answer(*context, *response, [&](const Caller& caller) -> absl::StatusOr<v1::Job> {
      const auto receipt = std::make_shared<std::promise<absl::StatusOr<std::string>>>();
      scheduler_.Submit(
          *request, {caller.name, caller.group},
          [receipt](absl::StatusOr<std::string> id) { receipt->set_value(std::move(id)); });
      TENON_ASSIGN_OR_RETURN(const std::string id, receipt->get_future().get());
      return ViewOf(caller).Get(id);
    });
  }

  EventWriter* SubmitAndWatch(grpc::CallbackServerContext* context,
                              const v1::SubmitRequest* request) override {
    auto* stream = new EventStream(gate_, *context, journal_, 0);
    const absl::StatusOr<Caller> caller = gate_.Admit(*context, {kClientRole});
    if (!caller.ok()) {
      stream->Start(caller.status());
      return stream;
    }
    // An idempotency key may lead to a job from when the token's name was another group's.
    scheduler_.Submit(*request, {caller->name, caller->group},
                      [stream, view = ViewOf(*caller)](const absl::StatusOr<std::string>& id) {
                        stream->Start(id.ok() ? IfVisible(view, *id) : id);
                      });
    return stream;
  }

  EventWriter* Watch(grpc::CallbackServerContext* context,
                     const v1::WatchRequest* request) override {
    auto* stream = new EventStream(gate_, *context, journal_, request->after());
    const absl::StatusOr<Caller> caller = gate_.Admit(*context, {kClientRole});
    stream->Start(caller.ok() ? IfVisible(ViewOf(*caller), request->job()) : caller.status());
    return stream;
  }

  grpc::Status Get(grpc::ServerContext* context, const v1::GetRequest* request,
                   v1::Job* response) override {
    return Answer(*context, *response,
                  [&](const Caller& caller) { return ViewOf(caller).Get(request->job()); });
  }

  grpc::Status List(grpc::ServerContext* context, const v1::ListRequest* request,
                    v1::ListResponse* response) override {
    return Answer(
        *context, *response, [&](const Caller& caller) -> absl::StatusOr<v1::ListResponse> {
          TENON_RETURN_IF_ERROR(CheckTags(request->tags()));
          v1::ListRequest bounded = *request;
          bounded.set_limit(request->limit() == 0 ? kDefaultListLimit
                                                  : std::min(request->limit(), kMaxListLimit));
          TENON_ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, ViewOf(caller).List(bounded));
          v1::ListResponse page;
          page.mutable_jobs()->Assign(jobs.begin(), jobs.end());
          return page;
        });
  }

  grpc::Status Cancel(grpc::ServerContext* context, const v1::CancelRequest* request,
                      v1::Job* response) override {
    return Answer(*context, *response, [&](const Caller& caller) -> absl::StatusOr<v1::Job> {
      TENON_RETURN_IF_ERROR(ViewOf(caller).Require(request->job()));
      TENON_RETURN_IF_ERROR(scheduler_.Cancel(request->job()));
      return ViewOf(caller).Get(request->job());
    });
  }

  grpc::Status ListRunners(grpc::ServerContext* context, const v1::ListRunnersRequest* /*request*/,
                           v1::ListRunnersResponse* response) override {
    return Answer(*context, *response, [&](const Caller& caller) {
      return ViewOf(caller).Redact(scheduler_.ListRunners());
    });
  }

  grpc::Status KeepSchedules(grpc::ServerContext* context, const v1::TuningRecords* request,
                             v1::KeepSchedulesResponse* response) override {
    return Answer(*context, *response,
                  [&](const Caller& caller) -> absl::StatusOr<v1::KeepSchedulesResponse> {
                    TENON_RETURN_IF_ERROR(schedules_.Keep(caller.group, *request));
                    return v1::KeepSchedulesResponse();
                  });
  }

  grpc::Status Describe(grpc::ServerContext* context, const v1::DescribeRequest* /*request*/,
                        v1::ServerDescription* response) override {
    return Answer(*context, *response, [&](const Caller&) { return description_; });
  }

 private:
  JobView ViewOf(const Caller& caller) { return {journal_.store(), caller.view()}; }

  // `compute` takes the Caller.
  template <typename Response, typename Compute>
  grpc::Status Answer(const grpc::ServerContext& call, Response& response, Compute compute) {
    const absl::StatusOr<Caller> caller = gate_.Admit(call, {kClientRole});
    if (!caller.ok()) return ToGrpc(caller.status());
    absl::StatusOr<Response> answer = compute(*caller);
    if (!answer.ok()) return ToGrpc(answer.status());
    response = *std::move(answer);
    return grpc::Status::OK;
  }

  Gate& gate_;
  Scheduler& scheduler_;
  Journal& journal_;
  const TunedSchedules& schedules_;
  const v1::ServerDescription description_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeJobService(Gate& gate, Scheduler& scheduler, Journal& journal,
                                              const TunedSchedules& schedules,
                                              v1::ServerDescription description) {
  return std::make_unique<JobService>(gate, scheduler, journal, schedules, std::move(description));
}

}  // namespace tenon
