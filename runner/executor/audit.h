// Catches a foreign kernel that is fast because it does not do its work.

#ifndef TENON_RUNNER_EXECUTOR_AUDIT_H_
#define TENON_RUNNER_EXECUTOR_AUDIT_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runner/vm/model.h"

namespace tenon::runner {

// For a model that has just been timed on `inputs`. It is an input error unless those are
// unchanged, and the model gives what a copy from `load` does at its first call: in its last timed
// call, and then on other inputs. That needs no definition. A model with no foreign kernel always
// passes.
absl::Status Audit(Model& timed, const std::vector<Tensor>& inputs,
                   absl::FunctionRef<absl::StatusOr<Model>()> load);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_EXECUTOR_AUDIT_H_
