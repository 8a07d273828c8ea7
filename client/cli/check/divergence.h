// Finds where a model first goes wrong, with ordinary jobs.
//
// The operators of each kernel are cut out as a part, and all the parts are compiled side by side,
// so each is fused as it is in the model. A run of the model gives the parts their inputs, and one
// check compares each with its own reference.

#ifndef TENON_CLIENT_CLI_CHECK_DIVERGENCE_H_
#define TENON_CLIENT_CLI_CHECK_DIVERGENCE_H_

#include <string>

#include "absl/status/statusor.h"
#include "client/cli/check/result.h"
#include "client/cli/farm.h"

namespace tenon::cli {

// Whether the output's verdict leaves it open that a kernel is wrong, or loses the signal.
bool MayDiverge(const v1::OutputCheck& output);

// `check` is a job that has such an output, and `compiled` its compile. With a `folder`, the
// part is shrunk and written there. kNotFound if every kernel is right by itself.
absl::StatusOr<Divergence> FindDivergence(Farm& farm, const v1::JobSpec& check,
                                          const v1::CompileResult& compiled,
                                          const std::string& folder);

}  // namespace tenon::cli

#endif  // TENON_CLIENT_CLI_CHECK_DIVERGENCE_H_
