// What the command lines of the server and of the runner share: kinds of flag, and exit statuses.

#ifndef TENON_BASE_FLAGS_DAEMON_FLAGS_H_
#define TENON_BASE_FLAGS_DAEMON_FLAGS_H_

#include <cstdint>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/time/time.h"
#include "base/blobs/eviction.h"
#include "base/flags/completion.h"
#include "base/status.h"
#include "base/version.h"

namespace tenon {

inline void AddDuration(CLI::App& app, const std::string& flag, absl::Duration& value,
                        const std::string& description) {
  const auto parse = [flag, &value](const std::string& text) {
    if (!absl::ParseDuration(text, &value) || value < absl::Milliseconds(100) ||
        value > absl::Hours(1000)) {
      throw CLI::ValidationError(flag, "takes a duration from 100ms to 1000h, not " + text);
    }
  };
  app.add_option_function<std::string>(flag, parse, description)
      ->type_name("DURATION")
      ->default_str(value == absl::InfiniteDuration() ? "none" : absl::FormatDuration(value));
}

inline void AddSize(CLI::App& app, const std::string& flag, int64_t& bytes,
                    const std::string& description) {
  app.add_option(flag, bytes, description)
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->check(CLI::Range(int64_t{0}, int64_t{1} << 60).description(""))
      ->type_name("SIZE")
      ->default_str(bytes == 0 ? "none" : std::to_string(bytes >> 30) + "GiB");
}

inline void AddStoreLimit(CLI::App& app, StoreLimit& limit) {
  AddSize(app, "--store-size", limit.bytes, "The most that blobs and caches may take");
  AddDuration(app, "--store-grace", limit.grace,
              "How long after its last use a blob is safe from eviction");
}

inline constexpr int kUsageFault = 2;

// Gives the status to exit with, if the command line is mistaken or asks only for help, the version
// or a completion.
inline std::optional<int> ParseFlags(CLI::App& app, int argc, char** argv,
                                     const Choices& choices = {}) {
  app.set_version_flag("--version", absl::StrCat("tenon ", kVersion));
  if (argc > 1 && argv[1] == kCompleteFlag) {
    std::cout << Complete(app, std::vector<std::string>(argv + 2, argv + argc), choices);
    return 0;
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageFault;
  }
  return std::nullopt;
}

// Prints the error, if there is one, and gives the status to exit with.
inline int ReportExitStatus(const absl::Status& status) {
  constexpr int kFarmFault = 3;
  if (status.ok()) return 0;
  std::cerr << "error: " << status.message() << "\n";
  return IsInputFault(status) ? kUsageFault : kFarmFault;
}

}  // namespace tenon

#endif  // TENON_BASE_FLAGS_DAEMON_FLAGS_H_
