// A whole server: its stores, its scheduler and its gRPC services, put together.

#ifndef TENON_SERVER_SERVER_H_
#define TENON_SERVER_SERVER_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "server/compile/worker_process.h"
#include "server/scheduler/scheduler.h"

namespace tenon {

// The command line's settings, with their defaults.
struct ServerOptions {
  std::string listen = "127.0.0.1:7070";
  // For the status page and the metrics. Empty for none.
  std::string http;
  std::string https;
  // The files of its tokens and of its certificate. Empty for none.
  std::string tokens;
  std::string tls_certificate;
  std::string tls_key;
  // Allows an address that other machines can reach without all of those. With no tokens, it admits
  // everyone.
  bool insecure = false;

  std::string data_folder;
  // Keeps jobs in memory, so that any number of servers may share the folders.
  bool temporary_queue = false;
  // URLs, for a farm of several servers.
  std::string database;
  std::string bucket;

  Scheduler::Options scheduler;
  BlobStore::Options blobs;
  int workers = 2;
  WorkerOptions worker;
  std::string ptxas;  // The one that they will find.
  absl::Duration keep_jobs = absl::InfiniteDuration();
  absl::Duration drain_timeout = absl::Seconds(20);
};

// Starts a server, calls `while_serving` with its HOST:PORT, and stops it when that returns. If it
// returns true, the runners' tasks first get time to end.
absl::Status Serve(const ServerOptions& options,
                   absl::FunctionRef<bool(const std::string& address)> while_serving);

}  // namespace tenon

#endif  // TENON_SERVER_SERVER_H_
