#include "server/server.h"

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>

#include "absl/strings/numbers.h"
#include "base/blob_folder.h"
#include "base/rpc/channel.h"
#include "base/status.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/impl/service_type.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "server/compile/worker_pool.h"
#include "server/scheduler/scheduler.h"
#include "server/services/services.h"
#include "server/store/sqlite_job_store.h"

namespace tenon {
namespace {

constexpr std::chrono::milliseconds kTickInterval(100);

// How long calls in flight, such as uploads, get to end when the server stops.
constexpr std::chrono::milliseconds kShutdownGrace(500);

// The HOST of options.listen, if the server may listen there.
absl::StatusOr<std::string> ListeningHost(const ServerOptions& options) {
  const size_t colon = options.listen.rfind(':');
  uint32_t port = 0;
  if (colon == 0 || colon == std::string::npos ||
      !absl::SimpleAtoi(options.listen.substr(colon + 1), &port) ||
      port > std::numeric_limits<uint16_t>::max()) {
    return InputError("--listen takes HOST:PORT, not \"", options.listen, "\"");
  }
  if (!options.insecure && !IsLoopback(options.listen)) {
    return InputError("refusing to listen on ", options.listen,
                      ": whoever reaches the server can run code on its runners. Listen on "
                      "127.0.0.1 and tunnel with ssh -L, or pass --insecure");
  }
  return options.listen.substr(0, colon);
}

void TickUntilStopped(const std::stop_token& stop, Scheduler& scheduler) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  while (!sleeper.wait_for(lock, stop, kTickInterval, [&] { return stop.stop_requested(); })) {
    scheduler.Tick();
  }
}

}  // namespace

absl::Status Serve(const ServerOptions& options,
                   absl::FunctionRef<void(const std::string& address)> while_serving) {
  TENON_ASSIGN_OR_RETURN(const std::string host, ListeningHost(options));

  const std::string& data = options.data_folder;
  TENON_ASSIGN_OR_RETURN(const BlobFolder blobs, BlobFolder::Open(data + "/blobs"));
  TENON_ASSIGN_OR_RETURN(ArtifactCache cache, ArtifactCache::Open(data + "/artifacts", blobs));
  TENON_ASSIGN_OR_RETURN(
      std::unique_ptr<JobStore> store,
      options.temporary_queue ? OpenTemporaryJobStore() : OpenSqliteJobStore(data + "/jobs.db"));
  Journal journal(std::move(store));
  Scheduler scheduler(
      {.lease = options.lease, .no_runner_timeout = options.no_runner_timeout}, journal, blobs,
      std::move(cache),
      StartWorkerPool({.worker_arguments = {kWorkerCommand, "--blobs=" + blobs.path(),
                                            "--kernels=" + data + "/kernels"},
                       .workers = options.workers,
                       .time_limit = options.compile_timeout}));
  TENON_RETURN_IF_ERROR(scheduler.Recover());

  const std::unique_ptr<grpc::Service> services[] = {
      MakeBlobService(blobs), MakeJobService(scheduler, journal), MakeRunnerService(scheduler)};
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  for (const auto& service : services) builder.RegisterService(service.get());
  ConfigureKeepalive(builder);
  // By default a second server would share the port in silence, and take half of the calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  int port = 0;
  builder.AddListeningPort(options.listen, grpc::InsecureServerCredentials(), &port);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", options.listen,
                     ": the port is in use, or the host is not this machine"));
  }

  const std::jthread ticker(TickUntilStopped, std::ref(scheduler));
  while_serving(absl::StrCat(host, ":", port));

  // First, so that streams end with UNAVAILABLE and no job is blamed for losing its runner.
  scheduler.Stop();
  server->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
  return absl::OkStatus();
}

}  // namespace tenon
