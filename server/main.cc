// tenon-server: compiles models, and gives them to runners.

#include <iostream>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "base/home/home.h"
#include "base/process/stop_signals.h"
#include "base/status.h"
#include "server/compile/worker.h"
#include "server/server.h"

namespace tenon {
namespace {

constexpr int kInputFault = 2;
constexpr int kFarmFault = 3;

void AddDuration(CLI::App& app, const std::string& flag, absl::Duration& value,
                 const std::string& description) {
  const auto parse = [flag, &value](const std::string& text) {
    if (!absl::ParseDuration(text, &value) || value < absl::Milliseconds(100) ||
        value > absl::Hours(24)) {
      throw CLI::ValidationError(flag, "takes a duration from 100ms to 24h, not " + text);
    }
  };
  app.add_option_function<std::string>(flag, parse, description)
      ->type_name("DURATION")
      ->default_str(absl::FormatDuration(value));
}

absl::Status BeDaemon(ServerOptions options) {
  if (options.data_folder.empty()) {
    TENON_ASSIGN_OR_RETURN(options.data_folder, DefaultHome());
  }
  BlockStopSignals();
  return Serve(options, [](const std::string& address) {
    std::cout << "listening on " << address << '\n' << std::flush;
    AwaitStopSignal();
  });
}

int Main(int argc, char** argv) {
  CLI::App app("Compiles models, and gives them to the runners that attach.", "tenon serve");
  app.usage("Usage: tenon serve [OPTIONS]");
  ServerOptions options;
  app.add_option("--listen", options.listen, "The address to serve; port 0 picks a free one")
      ->type_name("HOST:PORT")
      ->capture_default_str();
  app.add_flag(
      "--insecure", options.insecure,
      "Allow an address other than loopback. Whoever reaches it can run code on the runners");
  app.add_option("--data", options.data_folder,
                 "Where to keep jobs, blobs and caches (default: TENON_HOME)")
      ->type_name("DIR");
  app.add_flag(
      "--private", options.temporary_queue,
      "Keep jobs in memory alone, so that servers can share a data folder; log only problems");
  app.add_option("--workers", options.workers, "The most compiles at once")
      ->check(CLI::Range(1, 256).description(""))
      ->type_name("N")
      ->capture_default_str();
  AddDuration(app, "--compile-timeout", options.compile_timeout,
              "The longest that a compile may take");
  AddDuration(app, "--lease", options.lease, "How long a silent runner keeps its jobs");
  AddDuration(app, "--no-runner-timeout", options.no_runner_timeout,
              "How long a job with no timeout waits for a matching runner");

  std::string blob_folder;
  std::string kernel_cache;
  CLI::App* const worker = app.add_subcommand(kWorkerCommand)->group("");
  worker->add_option("--blobs", blob_folder)->required();
  worker->add_option("--kernels", kernel_cache)->required();
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kInputFault;
  }

  absl::InitializeLog();
  absl::SetStderrThreshold(options.temporary_queue ? absl::LogSeverityAtLeast::kWarning
                                                   : absl::LogSeverityAtLeast::kInfo);
  const absl::Status status =
      worker->parsed() ? ServeCompiles(blob_folder, kernel_cache) : BeDaemon(options);
  if (status.ok()) return 0;
  std::cerr << "error: " << status.message() << "\n";
  return IsInputFault(status) ? kInputFault : kFarmFault;
}

}  // namespace
}  // namespace tenon

int main(int argc, char** argv) { return tenon::Main(argc, argv); }
