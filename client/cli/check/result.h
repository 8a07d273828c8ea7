// How one case of a check ended.

#ifndef TENON_CLIENT_CLI_CHECK_RESULT_H_
#define TENON_CLIENT_CLI_CHECK_RESULT_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tenon/v1/job.pb.h"

namespace tenon::cli {

// A case's name, with the Variant::settings of a sweep.
inline std::string NameWith(const std::string& name, const std::string& settings) {
  return settings.empty() ? name : name + " (" + settings + ")";
}

struct CaseResult {
  // "passed", "failed", "unsupported" or "error".
  std::string status() const;
  // Whether the farm kept it from its end. That says nothing of the case, so nothing excuses it.
  bool is_farm_fault() const;
  // Whether it is the failure that its settings say it has.
  bool is_known() const {
    return status() != "passed" && !known_failure.empty() && !is_farm_fault();
  }
  // Whether it bears on the exit status.
  bool counts() const { return status() != "passed" && !is_known() && change() != "unchanged"; }
  // Against the baseline: "new", "fixed" or "unchanged". Empty with none, or if it passed both
  // times.
  std::string change() const;
  // What cases with one reason for not passing have in common. A model may lack several operators.
  std::vector<std::string> causes() const;
  double max_abs_error() const;

  std::string name;
  std::string target;
  std::string job;                       // The last, if it came to one.
  absl::Status error;                    // Why there is no comparison.
  std::vector<v1::OutputCheck> outputs;  // Those of every data set that was compared.
  std::optional<v1::CheckResult> last;   // Of those.
  std::vector<std::string> unchecked;    // Outputs of which nothing was expected.
  std::optional<v1::Divergence> divergence;
  std::string shrunk_folder;  // That has its reproducer, if any.
  std::string no_divergence;  // Why none was found, if one was looked for.
  std::optional<v1::LayerReport> layers;
  std::string no_layers;  // Why there are none, if they were asked for.
  google::protobuf::RepeatedPtrField<v1::TopAgreement> top1;
  std::optional<v1::KeepResult> keep;
  bool emulated = false;
  double seconds = 0;
  std::string known_failure;
  std::optional<std::string> before;  // With a baseline: its status there, or empty if it had none.
};

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_CHECK_RESULT_H_
