#include "server/server.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "absl/log/log.h"
#include "absl/strings/strip.h"
#include "base/confinement/confinement.h"
#include "base/home/data_folder.h"
#include "base/rpc/address.h"
#include "base/rpc/channel.h"
#include "base/status.h"
#include "base/version.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/impl/service_type.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "server/compile/shared_compiles.h"
#include "server/compile/tuned_schedules.h"
#include "server/compile/worker_pool.h"
#include "server/group_migration.h"
#include "server/housekeeping.h"
#include "server/http/http_server.h"
#include "server/peering.h"
#include "server/services/gate.h"
#include "server/services/services.h"
#include "server/store/postgres.h"
#include "server/store/sqlite.h"
#include "server/workflows/driver.h"

namespace tenon {
namespace {

// How long calls in flight, such as uploads, get to end when the server stops.
constexpr std::chrono::milliseconds kShutdownGrace(500);

absl::StatusOr<Address> AddressOfFlag(std::string_view flag, const std::string& text) {
  if (std::optional<Address> address = ParseAddress(text)) return *std::move(address);
  return InputError(flag, " takes HOST:PORT, not \"", text, "\"");
}

absl::StatusOr<std::optional<TlsIdentity>> IdentityOf(const ServerOptions& options) {
  if (!options.insecure && !IsLoopback(options.listen) &&
      (options.tokens.empty() || options.tls_certificate.empty())) {
    return InputError("refusing to listen on ", options.listen,
                      ": whoever reaches the server can run code on its runners. Give --tokens, "
                      "--tls-cert and --tls-key; or listen on 127.0.0.1 and tunnel with ssh -L; or "
                      "pass --insecure");
  }
  if (options.tls_certificate.empty()) return std::nullopt;
  TlsIdentity identity;
  TENON_ASSIGN_OR_RETURN(identity.key, ReadSecretFile(options.tls_key));
  TENON_ASSIGN_OR_RETURN(identity.certificates, ReadSecretFile(options.tls_certificate));
  return identity;
}

std::shared_ptr<grpc::ServerCredentials> CredentialsOf(const std::optional<TlsIdentity>& identity) {
  if (!identity) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions tls;
  tls.pem_key_cert_pairs.push_back({identity->key, identity->certificates});
  return grpc::SslServerCredentials(tls);
}

// Null if the flag was not given.
absl::StatusOr<std::unique_ptr<HttpServer>> StartHttp(const Address& address,
                                                      const TlsIdentity* tls,
                                                      const HttpSources& sources) {
  if (address.host.empty()) return nullptr;
  TENON_ASSIGN_OR_RETURN(auto server, HttpServer::Start(address.host, address.port, tls, sources));
  LOG(INFO) << "the status page is at " << server->url() << "/ and metrics are at " << server->url()
            << "/metrics";
  return server;
}

absl::StatusOr<Database> OpenDatabase(const ServerOptions& options) {
  if (!options.database.empty()) return OpenPostgres(options.database);
  return options.temporary_queue ? OpenTemporaryDatabase()
                                 : OpenSqlite(options.data_folder + kJobDatabase);
}

absl::Status CheckIsolation(const ServerOptions& options, const Gate& gate) {
  static const bool kHasLandlock = std::ranges::count(AvailableIsolation(), "files") > 0;
  if (kHasLandlock || !options.worker.is_isolated || !gate.has_several_groups())
    return absl::OkStatus();
  return absl::PermissionDeniedError(
      "the farm has several groups, and without Landlock the server cannot keep one's compiles "
      "from another's files; enable Landlock (Linux 5.13), or give the server --no-isolation");
}

absl::StatusOr<std::unique_ptr<BlobStore>> OpenBlobs(const ServerOptions& options,
                                                     const DataFolder& data) {
  std::unique_ptr<Bucket> bucket;
  if (!options.bucket.empty()) {
    TENON_ASSIGN_OR_RETURN(bucket, Bucket::Open(options.bucket));
  }
  BlobStore::Options settings = options.blobs;
  settings.is_durable = !options.temporary_queue;
  return BlobStore::Open(data, std::move(bucket), settings);
}

absl::StatusOr<std::unique_ptr<grpc::Server>> Listen(
    const ServerOptions& options, std::shared_ptr<grpc::ServerCredentials> credentials,
    std::span<const std::unique_ptr<grpc::Service>> services, int& port) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  for (const auto& service : services) builder.RegisterService(service.get());
  ConfigureConnections(builder);
  // By default a second server would share the port in silence, and take half of the calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddListeningPort(options.listen, std::move(credentials), &port);
  if (std::unique_ptr<grpc::Server> server = builder.BuildAndStart()) return server;
  return absl::UnavailableError(absl::StrCat(
      "cannot listen on ", options.listen, ": the port is in use, or the host is not this machine",
      options.tls_key.empty() ? "" : ", or the certificate and the key are no pair in PEM"));
}

}  // namespace

absl::Status Serve(const ServerOptions& options,
                   absl::FunctionRef<bool(const std::string& address)> while_serving) {
  TENON_ASSIGN_OR_RETURN(Address address, AddressOfFlag("--listen", options.listen));
  TENON_ASSIGN_OR_RETURN(const Address http,
                         options.http.empty() ? Address() : AddressOfFlag("--http", options.http));
  TENON_ASSIGN_OR_RETURN(const Address https, options.https.empty()
                                                  ? Address()
                                                  : AddressOfFlag("--https", options.https));
  TENON_ASSIGN_OR_RETURN(const std::optional<TlsIdentity> identity, IdentityOf(options));
  const std::string host(absl::StripSuffix(absl::StripPrefix(address.host, "["), "]"));
  TENON_ASSIGN_OR_RETURN(const std::unique_ptr<Gate> gate,
                         Gate::Open(options.tokens, options.insecure, {host, address.port}));
  TENON_RETURN_IF_ERROR(CheckIsolation(options, *gate));
  TENON_ASSIGN_OR_RETURN(const DataFolder data, DataFolder::Open(options.data_folder));
  // First, since a server that may not have the database may not set the folder's limit either.
  TENON_ASSIGN_OR_RETURN(Database database, OpenDatabase(options));
  TENON_ASSIGN_OR_RETURN(const std::unique_ptr<BlobStore> blobs, OpenBlobs(options, data));

  JobStore store(std::move(database));
  TENON_RETURN_IF_ERROR(
      Annotate(PutOldJobsInGroups(store, *blobs), "cannot put old jobs in groups"));
  Journal journal(store);
  Scheduler::Options scheduling = options.scheduler;
  scheduling.readiness = [&] { return CheckIsolation(options, *gate); };
  TunedSchedules schedules(data, store);
  scheduling.tuning_revision = [&](const std::string& group) { return schedules.Revision(group); };
  Scheduler scheduler(scheduling, journal, *blobs, ArtifactCache(data.path() + kArtifactsFolder),
                      ShareCompiles(StartWorkerPool(options.workers, options.worker, data), *blobs),
                      StartWorkflowDriver(journal, *blobs, schedules));
  if (!store.is_shared()) TENON_RETURN_IF_ERROR(scheduler.Recover());
  const Housekeeping housekeeping({options.blobs.limit, options.keep_jobs, options.temporary_queue},
                                  scheduler, store, *blobs, schedules);
  Peering peering({options.scheduler.lease}, scheduler, journal);

  v1::ServerDescription description;
  description.set_version(kVersion);
  description.set_ptxas(options.ptxas);
  const std::unique_ptr<grpc::Service> services[] = {
      MakeBlobService(*gate, *blobs),
      MakeJobService(*gate, scheduler, journal, schedules, description),
      MakeRunnerService(*gate, scheduler), MakeSessionService(*gate, scheduler)};
  std::atomic<bool> is_stopping = false;
  const auto health = [&] {
    return is_stopping ? absl::UnavailableError("the server is stopping") : peering.health();
  };
  const HttpSources sources{*gate, scheduler, store, *blobs, health};
  TENON_ASSIGN_OR_RETURN(const auto plain, StartHttp(http, nullptr, sources));
  TENON_ASSIGN_OR_RETURN(const auto encrypted,
                         StartHttp(https, identity ? &*identity : nullptr, sources));
  TENON_ASSIGN_OR_RETURN(const std::unique_ptr<grpc::Server> server,
                         Listen(options, CredentialsOf(identity), services, address.port));
  gate->SetPort(address.port);

  const bool drains = while_serving(absl::StrCat(address.host, ":", address.port));
  is_stopping = true;
  server->GetHealthCheckService()->Shutdown();
  // First, so that streams end with UNAVAILABLE and no job is blamed for losing its runner.
  scheduler.Stop(drains ? absl::Now() + options.drain_timeout : absl::InfinitePast());
  server->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
  return absl::OkStatus();
}

}  // namespace tenon
