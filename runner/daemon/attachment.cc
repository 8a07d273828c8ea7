#include "runner/daemon/attachment.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "absl/log/log.h"
#include "base/rpc/channel.h"
#include "base/rpc/error_proto.h"
#include "base/status.h"
#include "base/system/pause.h"
#include "grpcpp/channel.h"
#include "runner/daemon/worker.h"
#include "tenon/v1/runner_service.grpc.pb.h"

namespace tenon::runner {
namespace {

constexpr std::chrono::milliseconds kShortestHeartbeat{10};

using Stream = grpc::ClientReaderWriter<v1::RunnerMessage, v1::ServerMessage>;

// The caller's thread reads the stream. Heartbeats and each device have a thread of their own,
// which destruction stops and joins.
class Attachment {
 public:
  Attachment(Stream& stream, TaskRunners& runners) : stream_(stream), runners_(runners) {}

  // Gives OK once the stream has ended.
  absl::Status Serve(const v1::Hello& hello, const std::stop_token& drain,
                     absl::FunctionRef<absl::Status()> on_welcome) {
    v1::RunnerMessage first;
    *first.mutable_hello() = hello;
    Send(first);
    const std::stop_callback drainer(drain, [this] { Drain(); });
    bool is_welcome = false;
    for (v1::ServerMessage message; stream_.Read(&message);) {
      switch (message.kind_case()) {
        case v1::ServerMessage::kWelcome:
          TENON_RETURN_IF_ERROR(on_welcome());
          is_welcome = true;
          StartHeartbeats(std::chrono::milliseconds(message.welcome().heartbeat_ms()));
          break;
        case v1::ServerMessage::kAssignment:
          if (is_welcome) Start(std::move(*message.mutable_assignment()));
          break;
        case v1::ServerMessage::kRevocation:
          Revoke(message.revocation().lease());
          break;
        case v1::ServerMessage::kSessionEnd:
          if (const auto runner = runners_.find(message.session_end().device());
              runner != runners_.end())
            runner->second.sessions().Close(message.session_end().session());
          break;
        case v1::ServerMessage::KIND_NOT_SET:
          break;
      }
    }
    return absl::OkStatus();
  }

 private:
  // A failure needs no handling here, since the reader sees it too.
  void Send(const v1::RunnerMessage& message) {
    const std::lock_guard lock(writing_);
    if (!has_left_) stream_.Write(message);
  }

  void Drain() {
    v1::RunnerMessage message;
    message.mutable_drain();
    Send(message);
    const std::lock_guard lock(leases_mutex_);
    is_draining_ = true;
    LeaveIfDrained();
  }

  // The server then ends the stream, once it has read all. It needs leases_mutex_.
  void LeaveIfDrained() {
    if (!is_draining_ || !leases_.empty()) return;
    const std::lock_guard lock(writing_);
    if (!std::exchange(has_left_, true)) stream_.WritesDone();
  }

  void StartHeartbeats(std::chrono::milliseconds interval) {
    heartbeats_ = std::jthread([this, interval](const std::stop_token& stop) {
      while (Pause(std::max(interval, kShortestHeartbeat), stop)) {
        Send(Heartbeat());
        for (auto& [device, runner] : runners_) runner.sessions().Sweep();
      }
    });
  }

  v1::RunnerMessage Heartbeat() {
    v1::RunnerMessage message;
    const std::lock_guard lock(leases_mutex_);
    message.mutable_heartbeat()->mutable_leases()->Assign(leases_.begin(), leases_.end());
    return message;
  }

  void Start(v1::Assignment assignment) {
    const auto runner = runners_.find(assignment.device());
    if (runner == runners_.end()) {
      v1::TaskOutcome outcome;
      *outcome.mutable_error() =
          ToProto(absl::NotFoundError("the runner has no device " + assignment.device()));
      Report(assignment, std::move(outcome));
      return;
    }
    {
      const std::lock_guard lock(leases_mutex_);
      leases_.insert(assignment.lease());
    }
    Worker& worker = workers_[assignment.device()];
    const uint64_t lease = assignment.lease();
    worker.Start(lease,
                 [this, runner, assignment = std::move(assignment)](const std::stop_token& stop) {
                   Perform(assignment, runner->second, stop);
                 });
  }

  void Revoke(uint64_t lease) {
    for (auto& [device, worker] : workers_) worker.Revoke(lease);
  }

  void Perform(const v1::Assignment& assignment, TaskRunner& runner, const std::stop_token& stop) {
    const auto on_progress = [&](const v1::TaskProgress& progress) {
      v1::RunnerMessage message;
      *message.mutable_progress() = progress;
      message.mutable_progress()->set_lease(assignment.lease());
      Send(message);
    };
    Report(assignment, runner.Run(assignment.task(), stop, on_progress));
    const std::lock_guard lock(leases_mutex_);
    leases_.erase(assignment.lease());
    LeaveIfDrained();
  }

  void Report(const v1::Assignment& assignment, v1::TaskOutcome outcome) {
    LOG_IF(INFO, !outcome.has_reply())
        << "job " << assignment.job() << ": "
        << (outcome.has_execution() ? "done" : outcome.error().message() + outcome.deferral());
    outcome.set_lease(assignment.lease());
    v1::RunnerMessage message;
    *message.mutable_outcome() = std::move(outcome);
    Send(message);
  }

  Stream& stream_;
  TaskRunners& runners_;
  std::mutex writing_;
  bool has_left_ = false;

  std::mutex leases_mutex_;
  std::set<uint64_t> leases_;  // Those whose outcome is yet to be sent.
  bool is_draining_ = false;

  // Last, so that the threads end before what they use.
  std::map<std::string, Worker> workers_;  // By device.
  std::jthread heartbeats_;
};

}  // namespace

absl::Status RunAttachment(const std::shared_ptr<grpc::Channel>& channel, const v1::Hello& hello,
                           TaskRunners& runners, const Ending& ending,
                           absl::FunctionRef<absl::Status()> on_welcome) {
  v1::Runners::Stub stub(channel);
  grpc::ClientContext context;
  const std::stop_callback canceller(ending.stop, [&] { context.TryCancel(); });
  const std::unique_ptr<Stream> stream = stub.Attach(&context);
  absl::Status status = Attachment(*stream, runners).Serve(hello, ending.drain, on_welcome);
  for (auto& [device, runner] : runners) runner.sessions().CloseAll();
  if (!status.ok()) context.TryCancel();
  status.Update(FromGrpc(stream->Finish()));
  return status.ok() ? absl::UnavailableError("the server ended the stream") : status;
}

}  // namespace tenon::runner
