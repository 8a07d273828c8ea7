#include <memory>
#include <string>
#include <utility>

#include "base/status.h"
#include "server/scheduler/scheduler.h"
#include "server/services/gate.h"
#include "server/services/queued_stream.h"
#include "server/services/services.h"
#include "tenon/v1/session_service.grpc.pb.h"

namespace tenon {
namespace {

using SessionReactor = QueuedStream<v1::SessionRequest, v1::SessionReply>;

// One session's stream. It owns itself until gRPC is done with it, and the scheduler may keep it
// longer.
class SessionStream final : public SessionReactor, public SessionLink {
 public:
  SessionStream(Gate& gate, const grpc::ServerContextBase& call, Scheduler& scheduler)
      : gate_(gate), call_(call), scheduler_(scheduler) {}

  static SessionReactor* Start(const std::shared_ptr<SessionStream>& stream) {
    stream->self_ = stream;
    absl::StatusOr<Caller> caller = stream->gate_.Admit(stream->call_, {kClientRole});
    if (!caller.ok()) stream->Close(caller.status());
    stream->caller_ = caller.value_or(Caller());
    stream->Read(stream->incoming_);
    return stream.get();
  }

  void OnReadDone(bool ok) override {
    const absl::Status status = ok ? Deliver() : absl::OkStatus();
    if (ok && status.ok()) return Read(incoming_);
    if (!status.ok()) Close(status);
    scheduler_.Leave(*this, /*is_orderly=*/status.ok() && !call_.IsCancelled());
    Close(absl::OkStatus());
  }

  void OnDone() override {
    scheduler_.Leave(*this, /*is_orderly=*/false);
    const std::shared_ptr<SessionStream> last = std::move(self_);
  }

  void Send(v1::SessionReply reply) override { Write(std::move(reply)); }
  void Close(const absl::Status& status) override { End(status); }

 private:
  absl::Status Deliver() {
    TENON_RETURN_IF_ERROR(gate_.Readmit(call_, {kClientRole}));
    if (std::exchange(is_opened_, true)) {
      // One reply may still be on its way, but a client that reads none must not pile them up.
      if (unwritten() > 1)
        return InputError("a session's next request must wait for the last reply");
      scheduler_.Ask(*this, std::move(incoming_), caller_.group);
      return absl::OkStatus();
    }
    if (!incoming_.has_open()) return InputError("a session's first request must open it");
    v1::SubmitRequest request;
    *request.mutable_spec() = std::move(*incoming_.mutable_open());
    scheduler_.Submit(request, {.name = caller_.name, .group = caller_.group, .session = self_},
                      [self = self_](const absl::StatusOr<std::string>& job) {
                        if (!job.ok()) self->Close(job.status());
                      });
    return absl::OkStatus();
  }

  Gate& gate_;
  const grpc::ServerContextBase& call_;
  Scheduler& scheduler_;
  std::shared_ptr<SessionStream> self_;
  Caller caller_;
  v1::SessionRequest incoming_;
  bool is_opened_ = false;
};

class SessionService final : public v1::Sessions::CallbackService {
 public:
  SessionService(Gate& gate, Scheduler& scheduler) : gate_(gate), scheduler_(scheduler) {}

  SessionReactor* Open(grpc::CallbackServerContext* context) override {
    return SessionStream::Start(std::make_shared<SessionStream>(gate_, *context, scheduler_));
  }

 private:
  Gate& gate_;
  Scheduler& scheduler_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeSessionService(Gate& gate, Scheduler& scheduler) {
  return std::make_unique<SessionService>(gate, scheduler);
}

}  // namespace tenon
