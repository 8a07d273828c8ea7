// A model's prepared weights as a file of a runner's cache. It is in this machine's byte order:
//
//   its tag; a checksum of the artifact's digest, the table and the slots; the length of the table
//   the table: a v1::Program whose constants have the slots' types alone
//   each slot's bytes, from a multiple of kBufferAlignment
//
// A file with another tag is as good as missing, so the format is free to change.

#ifndef TENON_RUNNER_EXECUTOR_WEIGHTS_FILE_H_
#define TENON_RUNNER_EXECUTOR_WEIGHTS_FILE_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "runner/vm/prepared_weights.h"
#include "runner/vm/step.h"

namespace tenon::runner {

// In an executor's outbox: those of its last task's artifact, for the daemon to keep.
inline constexpr char kNewWeightsFile[] = "/prepared";

absl::Status WriteWeightsFile(std::span<const TensorView> slots, std::string_view artifact,
                              const std::string& path);

// Maps the file, and verifies that it is whole, and that artifact's.
absl::StatusOr<PreparedWeights> ReadWeightsFile(std::string_view artifact, const std::string& path);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_EXECUTOR_WEIGHTS_FILE_H_
