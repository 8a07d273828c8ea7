#ifndef TENON_BASE_PROCESS_MESSAGE_SOCKET_H_
#define TENON_BASE_PROCESS_MESSAGE_SOCKET_H_

#include <cstddef>
#include <mutex>
#include <utility>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/process/descriptor.h"

namespace google::protobuf {
class MessageLite;
}  // namespace google::protobuf

namespace tenon {

// One end of a local socket that carries protobuf messages, each after its length. Any threads may
// send, while one receives.
//
// Errors are kUnavailable once the other end has closed, kDeadlineExceeded, and kDataLoss for bytes
// that are no message. Part of a message may have passed by then, so the socket is of no more use.
class MessageSocket {
 public:
  // The number under which a ChildProcess finds its end.
  static constexpr int kChildDescriptor = 3;

  explicit MessageSocket(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}

  // In a ChildProcess: the socket to the parent. Call it once.
  static MessageSocket ToParent() { return MessageSocket(Descriptor(kChildDescriptor)); }

  absl::Status Send(const google::protobuf::MessageLite& message,
                    absl::Time deadline = absl::InfiniteFuture());
  absl::Status Receive(google::protobuf::MessageLite& message,
                       absl::Time deadline = absl::InfiniteFuture());
  // Whether a message has begun to arrive by the deadline, or the other end has closed.
  bool AwaitMessage(absl::Time deadline) const;

 private:
  absl::Status ReadExactly(void* destination, size_t size, absl::Time deadline);

  const Descriptor descriptor_;
  std::mutex sending_;
};

}  // namespace tenon

#endif  // TENON_BASE_PROCESS_MESSAGE_SOCKET_H_
