// The lists that --threads, --dim, --precision and --each-target take.

#ifndef TENON_CLIENT_CLI_SWEEP_H_
#define TENON_CLIENT_CLI_SWEEP_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/flag_values.h"
#include "client/job_request.h"

namespace tenon::cli {

// One combination of a sweep's values.
struct Variant {
  JobRequest request;
  std::string target;
  std::string settings;  // The other values that are swept, such as "threads=2, batch=8, float16".
};

// Each list but that of targets has several values, or none.
struct Sweep {
  bool empty() const {
    return targets.empty() && threads.empty() && dimensions.empty() && precisions.empty();
  }

  // `request` with every combination. The targets vary slowest.
  absl::StatusOr<std::vector<Variant>> Variants(const JobRequest& request) const;

  std::vector<std::string> targets;
  std::vector<uint32_t> threads;
  std::map<std::string, std::vector<SizeOrRange>> dimensions;
  std::vector<std::string> precisions;
};

// "llvm" for none.
std::string NameOfTargets(const std::vector<std::string>& targets);

// "8", "1..512".
std::string ToText(const SizeOrRange& size);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_SWEEP_H_
