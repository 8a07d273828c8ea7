#include "base/process/descriptor.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/time/clock.h"

namespace tenon {

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

absl::Status Descriptor::Await(int16_t events, absl::Time deadline) const {
  pollfd request{.fd = number_, .events = events};
  do {
    const timespec wait =
        absl::ToTimespec(std::clamp(deadline - absl::Now(), absl::ZeroDuration(), absl::Hours(1)));
    const int ready = ppoll(&request, 1, &wait, nullptr);
    if (ready > 0) return absl::OkStatus();
    if (ready < 0 && errno != EINTR) return absl::ErrnoToStatus(errno, "poll");
  } while (absl::Now() < deadline);
  return absl::DeadlineExceededError("the deadline passed");
}

}  // namespace tenon
