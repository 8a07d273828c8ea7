// The runner's daemon: it talks to the server, and runs no generated code itself.

#ifndef TENON_RUNNER_DAEMON_DAEMON_H_
#define TENON_RUNNER_DAEMON_DAEMON_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "base/blobs/eviction.h"
#include "base/rpc/credentials.h"
#include "runner/daemon/attachment.h"

namespace tenon::runner {

struct DaemonOptions {
  std::string server;  // HOST:PORT.
  Credentials credentials;
  std::string name;
  // The names of the devices to offer. None means all the real ones.
  std::vector<std::string> devices;
  bool adds_emulator = false;
  std::map<std::string, std::string> labels;
  // It has the layout of a server's data folder, so a server and a runner may share one.
  std::string data_folder;
  StoreLimit store_limit;
  ExecutorOptions executor;
};

// In the child that SurveyHost starts: finds this machine's devices, and sends them to the parent.
absl::Status ReportSurvey();

// Attaches to the server and does its tasks, dialling again whenever the connection is lost.
// Returns OK once it is to end, or an error if the server refuses this runner for good.
absl::Status RunDaemon(const DaemonOptions& options, const Ending& ending);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_DAEMON_DAEMON_H_
