// A whole server: its stores, its scheduler and its gRPC services, put together.

#ifndef TENON_SERVER_SERVER_H_
#define TENON_SERVER_SERVER_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"

namespace tenon {

// The hidden subcommand with which the server starts its own program as a compile worker. It takes
// the folders --blobs and --kernels.
inline constexpr char kWorkerCommand[] = "compile-worker";

// The command line's settings, with their defaults.
struct ServerOptions {
  std::string listen = "127.0.0.1:7070";
  // Allows an address that other machines can reach.
  bool insecure = false;
  // Holds jobs.db and the folders blobs, artifacts and kernels.
  std::string data_folder;
  // Keeps jobs in memory, so that any number of servers may share the folders.
  bool temporary_queue = false;
  int workers = 2;
  absl::Duration compile_timeout = absl::Minutes(30);
  absl::Duration lease = absl::Seconds(15);
  absl::Duration no_runner_timeout = absl::Seconds(30);
};

// Starts a server, calls `while_serving` with its HOST:PORT, and stops it when that returns.
absl::Status Serve(const ServerOptions& options,
                   absl::FunctionRef<void(const std::string& address)> while_serving);

}  // namespace tenon

#endif  // TENON_SERVER_SERVER_H_
