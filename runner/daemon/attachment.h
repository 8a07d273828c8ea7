// One stream of the runner protocol, from Hello to its end.

#ifndef TENON_RUNNER_DAEMON_ATTACHMENT_H_
#define TENON_RUNNER_DAEMON_ATTACHMENT_H_

#include <map>
#include <memory>
#include <stop_token>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "runner/daemon/task_runner.h"

namespace tenon::v1 {
class Hello;
}  // namespace tenon::v1

namespace tenon::runner {

// By the name of their device.
using TaskRunners = std::map<std::string, TaskRunner>;

// The two ways in which a runner is asked to end.
struct Ending {
  std::stop_token drain;  // Once its tasks have ended.
  std::stop_token stop;   // Now.
};

// Introduces the runner, and calls `on_welcome` if the server accepts it. Unless that gives an
// error, it then does assignments and renews their leases until the stream breaks or the runner is
// to end. Returns the reason, which is never OK, once every task has stopped and every session has
// ended.
absl::Status RunAttachment(const std::shared_ptr<grpc::Channel>& channel, const v1::Hello& hello,
                           TaskRunners& runners, const Ending& ending,
                           absl::FunctionRef<absl::Status()> on_welcome);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_DAEMON_ATTACHMENT_H_
