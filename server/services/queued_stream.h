#ifndef TENON_SERVER_SERVICES_QUEUED_STREAM_H_
#define TENON_SERVER_SERVICES_QUEUED_STREAM_H_

#include <cstddef>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "base/rpc/channel.h"
#include "grpcpp/support/server_callback.h"

namespace tenon {

// A two-way stream that any thread may write to or end, without waiting. Its lock is never held
// across a call to the scheduler, which holds its own when it calls here.
template <typename Incoming, typename Outgoing>
class QueuedStream : public grpc::ServerBidiReactor<Incoming, Outgoing> {
 public:
  void OnWriteDone(bool ok) final {
    const std::lock_guard lock(mutex_);
    outgoing_.pop_front();
    if (!ok) {
      outgoing_.clear();
      closing_ = absl::CancelledError();
    }
    if (!outgoing_.empty()) {
      this->StartWrite(&outgoing_.front());
    } else if (closing_) {
      this->Finish(ToGrpc(*closing_));
    }
  }

 protected:
  // These three do nothing after End.
  void Read(Incoming& message) {
    const std::lock_guard lock(mutex_);
    if (!closing_) this->StartRead(&message);
  }

  void Write(Outgoing message) {
    const std::lock_guard lock(mutex_);
    if (closing_) return;
    outgoing_.push_back(std::move(message));
    if (outgoing_.size() == 1) this->StartWrite(&outgoing_.front());
  }

  // After the messages that are queued.
  void End(const absl::Status& status) {
    const std::lock_guard lock(mutex_);
    if (closing_) return;
    closing_ = status;
    if (outgoing_.empty()) this->Finish(ToGrpc(status));
  }

  size_t unwritten() {
    const std::lock_guard lock(mutex_);
    return outgoing_.size();
  }

 private:
  std::mutex mutex_;
  std::deque<Outgoing> outgoing_;  // The first is being written.
  std::optional<absl::Status> closing_;
};

}  // namespace tenon

#endif  // TENON_SERVER_SERVICES_QUEUED_STREAM_H_
