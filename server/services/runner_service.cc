#include <algorithm>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

#include "base/rpc/channel.h"
#include "base/status.h"
#include "server/scheduler/scheduler.h"
#include "server/services/gate.h"
#include "server/services/services.h"
#include "tenon/v1/runner_service.grpc.pb.h"

namespace tenon {
namespace {

using RunnerReactor = grpc::ServerBidiReactor<v1::RunnerMessage, v1::ServerMessage>;

// One runner's session. It deletes itself when gRPC is done with it.
class RunnerStream final : public RunnerReactor, private RunnerLink {
 public:
  RunnerStream(Gate& gate, const grpc::ServerContextBase& call, Scheduler& scheduler)
      : gate_(gate), call_(call), scheduler_(scheduler) {
    const absl::Status pass = gate_.Admit(call_, {kRunnerRole}).status();
    pass.ok() ? StartRead(&incoming_) : Close(pass);
  }

  void OnReadDone(bool ok) override {
    if (!ok) {
      scheduler_.Detach(*this);
      return Close(absl::OkStatus());
    }
    if (const absl::Status status = Deliver(); !status.ok()) return Close(status);
    const std::lock_guard lock(mutex_);
    if (!closing_) StartRead(&incoming_);
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    outgoing_.pop_front();
    if (!ok) {
      outgoing_.clear();
      closing_ = absl::CancelledError();
    }
    if (!outgoing_.empty()) {
      StartWrite(&outgoing_.front());
    } else if (closing_) {
      Finish(ToGrpc(*closing_));
    }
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
    scheduler_.Receive(*this, incoming_);
    return absl::OkStatus();
  }

  void Send(v1::ServerMessage message) override {
    const std::lock_guard lock(mutex_);
    if (closing_) return;
    outgoing_.push_back(std::move(message));
    if (outgoing_.size() == 1) StartWrite(&outgoing_.front());
  }

  void Close(const absl::Status& status) override {
    const std::lock_guard lock(mutex_);
    if (closing_) return;
    closing_ = status;
    if (outgoing_.empty()) Finish(ToGrpc(status));
  }

  Gate& gate_;
  const grpc::ServerContextBase& call_;
  Scheduler& scheduler_;
  v1::RunnerMessage incoming_;
  bool greeted_ = false;
  bool may_serve_groups_ = false;

  // Never held across a call to the scheduler, which holds its own lock when it calls the link.
  std::mutex mutex_;
  std::deque<v1::ServerMessage> outgoing_;  // The first is being written.
  std::optional<absl::Status> closing_;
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
