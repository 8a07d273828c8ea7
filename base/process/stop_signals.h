// SIGINT and SIGTERM as requests to stop, handled by an ordinary thread.

#ifndef TENON_BASE_PROCESS_STOP_SIGNALS_H_
#define TENON_BASE_PROCESS_STOP_SIGNALS_H_

#include "absl/time/time.h"

namespace tenon {

// Keeps the signals for AwaitStopSignal. Call it before any other thread starts.
void BlockStopSignals();

// Waits for one of the signals, and returns it; or 0, once `timeout` has passed.
int AwaitStopSignal(absl::Duration timeout = absl::InfiniteDuration());

}  // namespace tenon

#endif  // TENON_BASE_PROCESS_STOP_SIGNALS_H_
