#ifndef TENON_SERVER_WORKFLOWS_BINDINGS_H_
#define TENON_SERVER_WORKFLOWS_BINDINGS_H_

#include "absl/status/statusor.h"
#include "tenon/v1/job.pb.h"

namespace tenon {

// `stated`, with a binding for each of the job's inputs but its unbound ones. Those come first, so
// that the ones with no name bind as the runner will bind them.
absl::StatusOr<v1::CompileSpec> BindInputs(const v1::CompileSpec& stated, const v1::JobSpec& job);

}  // namespace tenon

#endif  // TENON_SERVER_WORKFLOWS_BINDINGS_H_
