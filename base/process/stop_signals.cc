#include "base/process/stop_signals.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

namespace tenon {
namespace {

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

}  // namespace

void BlockStopSignals() {
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

int AwaitStopSignal(absl::Duration timeout) {
  const sigset_t signals = StopSignals();
  const timespec limit = absl::ToTimespec(timeout);
  return std::max<int>(
      0, TEMP_FAILURE_RETRY(sigtimedwait(&signals, nullptr,
                                         timeout == absl::InfiniteDuration() ? nullptr : &limit)));
}

}  // namespace tenon
