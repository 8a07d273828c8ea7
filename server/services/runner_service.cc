#include <algorithm>
#include <utility>

#include "base/status.h"
#include "server/scheduler/scheduler.h"
#include "server/services/gate.h"
#include "server/services/queued_stream.h"
#include "server/services/services.h"
#include "tenon/v1/runner_service.grpc.pb.h"

namespace tenon {
namespace {

using RunnerReactor = QueuedStream<v1::RunnerMessage, v1::ServerMessage>;

// One runner's stream. It deletes itself when gRPC is done with it.
class RunnerStream final : public RunnerReactor, private RunnerLink {
 public:
  RunnerStream(Gate& gate, const grpc::ServerContextBase& call, Scheduler& scheduler)
      : gate_(gate), call_(call), scheduler_(scheduler) {
    const absl::Status pass = gate_.Admit(call_, {kRunnerRole}).status();
    pass.ok() ? Read(incoming_) : Close(pass);
  }

  void OnReadDone(bool ok) override {
    if (!ok) {
      scheduler_.Detach(*this);
      return Close(absl::OkStatus());
    }
    if (const absl::Status status = Deliver(); !status.ok()) return Close(status);
    Read(incoming_);
  }

  void OnDone() override {
    scheduler_.Detach(*this);
    delete this;
  }

 private:
  absl::Status Deliver() {
    TENON_RETURN_IF_ERROR(gate_.Readmit(call_, {kRunnerRole}));
    const bool is_first = !std::exchange(greeted_, true);
    const v1::Hello& hello = incoming_.hello();
    if (is_first) {
      if (!incoming_.has_hello()) return InputError("a runner's first message must be a Hello");
      may_serve_groups_ =
          hello.waives_isolation() || std::ranges::count(hello.isolation(), "files") > 0;
    }
    // At each message, since a token of a second group may be made at any time.
    if (!may_serve_groups_ && gate_.has_several_groups()) {
      return absl::FailedPreconditionError(
          "the farm has several groups, and without Landlock the runner cannot keep one's jobs "
          "from "
          "another's files; enable Landlock (Linux 5.13), or give the runner --no-isolation");
    }
    if (is_first) return scheduler_.Attach(hello, *this);
    scheduler_.Receive(*this, std::move(incoming_));
    return absl::OkStatus();
  }

  void Send(v1::ServerMessage message) override { Write(std::move(message)); }
  void Close(const absl::Status& status) override { End(status); }

  Gate& gate_;
  const grpc::ServerContextBase& call_;
  Scheduler& scheduler_;
  v1::RunnerMessage incoming_;
  bool greeted_ = false;
  bool may_serve_groups_ = false;
};

class RunnerService final : public v1::Runners::CallbackService {
 public:
  RunnerService(Gate& gate, Scheduler& scheduler) : gate_(gate), scheduler_(scheduler) {}

  RunnerReactor* Attach(grpc::CallbackServerContext* context) override {
    return new RunnerStream(gate_, *context, scheduler_);
  }

 private:
  Gate& gate_;
  Scheduler& scheduler_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeRunnerService(Gate& gate, Scheduler& scheduler) {
  return std::make_unique<RunnerService>(gate, scheduler);
}

}  // namespace tenon
