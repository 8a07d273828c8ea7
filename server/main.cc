// tenon-server: compiles models, and gives them to runners.

#include <sys/stat.h>

#include <csignal>
#include <iostream>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "base/flags/daemon_flags.h"
#include "base/home/home.h"
#include "base/process/stop_signals.h"
#include "base/status.h"
#include "compiler/driver/compile.h"
#include "server/compile/worker.h"
#include "server/server.h"

namespace tenon {
namespace {

absl::Status BeDaemon(ServerOptions options) {
  if (options.data_folder.empty()) {
    TENON_ASSIGN_OR_RETURN(options.data_folder, DefaultHome());
  }
  if (const auto programs = ExternalPrograms(); !programs.empty()) options.ptxas = programs.front();
  umask(S_IRWXG | S_IRWXO);  // What it stores is its clients'.
  BlockStopSignals();
  return Serve(options, [&](const std::string& address) {
    std::cout << "listening on " << address << '\n' << std::flush;
    return AwaitStopSignal() == SIGTERM && !options.temporary_queue;
  });
}

void AddAccessFlags(CLI::App& app, ServerOptions& options) {
  app.add_option("--listen", options.listen, "The address to serve; port 0 picks a free one")
      ->type_name("HOST:PORT")
      ->capture_default_str();
  app.add_option("--http", options.http, "Where to serve the status page, /metrics and /healthz")
      ->type_name("HOST:PORT");
  const CLI::Validator exists = CLI::Validator(CLI::ExistingPath).description("");
  app.add_option("--tokens", options.tokens, "Admit only the tokens that `tenon token` keeps here")
      ->type_name("FILE")
      ->check(exists);
  CLI::Option* certificate =
      app.add_option("--tls-cert", options.tls_certificate, "The server's certificates, in PEM")
          ->type_name("FILE")
          ->check(exists);
  certificate->needs(app.add_option("--tls-key", options.tls_key, "Their key")
                         ->type_name("FILE")
                         ->check(exists)
                         ->needs(certificate));
  app.add_option("--https", options.https, "Where to serve what --http does, with TLS")
      ->type_name("HOST:PORT")
      ->needs(certificate);
  app.add_flag(
      "--insecure", options.insecure,
      "Allow an address other than loopback without tokens and TLS. With no tokens, whoever "
      "reaches it can run code on the runners");
  app.add_flag_callback(
      "--no-isolation", [&options] { options.worker.is_isolated = false; },
      "Let compile workers reach all that this server can");
}

void AddStorageFlags(CLI::App& app, ServerOptions& options) {
  app.add_option("--data", options.data_folder,
                 "Where to keep jobs, blobs and caches (default: TENON_HOME)")
      ->type_name("DIR");
  app.add_flag(
      "--private", options.temporary_queue,
      "Keep jobs in memory alone, so that servers can share a data folder; log only problems");
  app.add_option("--database", options.database, "Keep jobs in PostgreSQL, which servers can share")
      ->type_name("URL")
      ->excludes("--private");
  app.add_option("--blobs", options.bucket, "Keep blobs in an S3-compatible store, likewise")
      ->type_name("URL");
  AddStoreLimit(app, options.blobs.limit);
  AddDuration(app, "--keep-jobs", options.keep_jobs, "Delete a job this long after its end");
}

void AddLimitFlags(CLI::App& app, ServerOptions& options) {
  const auto add_count = [&](const char* flag, auto& count, int most, const char* help) {
    app.add_option(flag, count, help)
        ->check(CLI::Range(1, most).description(""))
        ->type_name("N")
        ->capture_default_str();
  };
  add_count("--workers", options.workers, 256, "The most compiles at once");
  add_count("--max-attempts", options.scheduler.max_attempts, 1000,
            "How often the farm may fail one job");
  add_count("--max-queue", options.scheduler.max_jobs, INT32_MAX,
            "The most jobs that have not ended");
  AddSize(app, "--max-queue-size", options.scheduler.max_spec_bytes,
          "The most that their requests may take");
  AddSize(app, "--max-module-size", options.scheduler.max_module_bytes,
          "The largest model file, not counting external weights");
  AddSize(app, "--max-blob-size", options.blobs.max_blob_bytes, "The largest upload");
  AddSize(app, "--worker-memory", options.worker.memory_limit,
          "The most memory for one compile; 0 for no limit");
  AddDuration(app, "--compile-timeout", options.worker.time_limit,
              "The longest that a compile may take");
  AddDuration(app, "--lease", options.scheduler.lease,
              "How long a silent runner or server keeps its jobs");
  AddDuration(app, "--session-idle", options.scheduler.session_idle_limit,
              "How long a session may wait for its next call");
  AddDuration(app, "--no-runner-timeout", options.scheduler.no_runner_timeout,
              "How long a job with no timeout waits for a matching runner");
  AddDuration(app, "--drain-timeout", options.drain_timeout,
              "How long SIGTERM waits for the jobs that are running");
}

int Main(int argc, char** argv) {
  CLI::App app("Compiles models, and gives them to the runners that attach.", "tenon serve");
  app.usage("Usage: tenon serve [OPTIONS]");
  ServerOptions options;
  AddAccessFlags(app, options);
  AddStorageFlags(app, options);
  AddLimitFlags(app, options);
  CLI::App* const worker = app.add_subcommand(kWorkerCommand)->group("");
  WorkerSettings settings;
  worker->add_flag_callback("--no-isolation", [&settings] { settings.is_isolated = false; });
  worker->add_flag("--shares-blobs", settings.shares_blobs);
  worker->add_option("folder", settings.folder)->required();
  worker->add_option("scratch", settings.scratch)->required();
  if (const std::optional<int> status = ParseFlags(app, argc, argv)) return *status;

  absl::InitializeLog();
  absl::SetStderrThreshold(options.temporary_queue ? absl::LogSeverityAtLeast::kWarning
                                                   : absl::LogSeverityAtLeast::kInfo);
  return ReportExitStatus(worker->parsed() ? ServeCompiles(settings) : BeDaemon(options));
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) { return tenon::Main(argc, argv); }
