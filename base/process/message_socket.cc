#include "base/process/message_socket.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "base/status.h"
#include "google/protobuf/message_lite.h"

namespace tenon {
namespace {

// In the machine's byte order: both ends are on it.
using Length = uint32_t;

// Bounds what a broken child can make its parent allocate. Large bytes travel as blobs.
constexpr size_t kMaxMessageBytes = size_t{256} << 20;

absl::Status Closed() { return absl::UnavailableError("the other end closed the socket"); }

bool WouldBlock() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

absl::Status MessageSocket::Send(const google::protobuf::MessageLite& message,
                                 absl::Time deadline) {
  const size_t size = message.ByteSizeLong();
  if (size > kMaxMessageBytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a message of ", size, " bytes is over the limit of ", kMaxMessageBytes));
  }
  const Length length = size;
  std::string frame(sizeof(length), '\0');
  std::memcpy(frame.data(), &length, sizeof(length));
  if (!message.AppendToString(&frame)) return absl::InternalError("cannot serialise a message");

  const std::lock_guard lock(sending_);
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t sent =
        send(descriptor_.number(), rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
      rest.remove_prefix(sent);
    } else if (WouldBlock()) {
      TENON_RETURN_IF_ERROR(descriptor_.Await(POLLOUT, deadline));
    } else {
      return Closed();
    }
  }
  return absl::OkStatus();
}

absl::Status MessageSocket::Receive(google::protobuf::MessageLite& message, absl::Time deadline) {
  Length length = 0;
  TENON_RETURN_IF_ERROR(ReadExactly(&length, sizeof(length), deadline));
  if (length <= kMaxMessageBytes) {
    std::string bytes(length, '\0');
    TENON_RETURN_IF_ERROR(ReadExactly(bytes.data(), bytes.size(), deadline));
    if (message.ParseFromString(bytes)) return absl::OkStatus();
  }
  return absl::DataLossError(absl::StrCat("received a malformed ", message.GetTypeName()));
}

bool MessageSocket::AwaitMessage(absl::Time deadline) const {
  return !absl::IsDeadlineExceeded(descriptor_.Await(POLLIN, deadline));
}

absl::Status MessageSocket::ReadExactly(void* destination, size_t size, absl::Time deadline) {
  for (size_t done = 0; done < size;) {
    const ssize_t received = recv(descriptor_.number(), static_cast<char*>(destination) + done,
                                  size - done, MSG_DONTWAIT);
    if (received > 0) {
      done += received;
    } else if (received < 0 && WouldBlock()) {
      TENON_RETURN_IF_ERROR(descriptor_.Await(POLLIN, deadline));
    } else {
      return Closed();
    }
  }
  return absl::OkStatus();
}

}  // namespace tenon
