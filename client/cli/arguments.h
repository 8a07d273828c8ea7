// The command line's grammar.

#ifndef TENON_CLIENT_CLI_ARGUMENTS_H_
#define TENON_CLIENT_CLI_ARGUMENTS_H_

#include <cstdint>
#include <iosfwd>
#include <string>
#include <variant>
#include <vector>

#include "absl/time/time.h"
#include "client/cli/exit_status.h"
#include "client/cli/sweep.h"
#include "client/job_request.h"

namespace tenon::cli {

enum class Command : uint8_t {
  kCompile,
  kRun,
  kCheck,
  kBench,
  kTune,
  kPlan,
  kDiff,
  kJobs,
  kWatch,
  kCancel,
  kRunners,
  kDoctor,
  kCreateToken,
  kListTokens,
  kRevokeToken
};

struct Arguments {
  Command command = Command::kCompile;
  std::string server;  // Empty for a private farm.
  std::string token_file;
  std::string tls_ca_file;
  bool json = false;
  std::string output;
  std::string svg;  // Where a plan's drawing goes.

  // For the commands that make jobs. The request lacks its tensors, which are still in files.
  std::vector<std::string> models;
  std::string meta;  // The file of the meta table; empty for none.
  JobRequest request;
  std::vector<std::string> input_files;     // Each is [NAME=]FILE.
  std::vector<std::string> expected_files;  // Likewise.

  // For a check or a benchmark. The paths, here and below, are empty for none.
  Sweep sweep;
  std::string against;
  std::string baseline;
  std::string junit;
  bool csv = false;

  std::string shrink;  // For a check.
  std::string trace;   // For a benchmark.

  // For the commands that find jobs. `jobs` also selects by request.name and request.tags.
  std::string job;
  std::string parent;
  absl::Duration since;  // Zero for any time.
  uint32_t limit = 100;

  // For `token`.
  std::string tokens_file;
  std::string token_name;
  std::optional<std::string> group;
  std::string role;
};

// Parses the words after the program's name, and TENON_SERVER. If they ask for help, the version or
// a completion, or are mistaken, it answers on `out` or `err`, and gives the status to exit with.
std::variant<Arguments, ExitStatus> ParseArguments(std::vector<std::string> words,
                                                   std::ostream& out, std::ostream& err);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_ARGUMENTS_H_
