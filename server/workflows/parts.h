// Checks parts of a model, each by itself. They are compiled side by side, so each is fused as it
// is in the model, and two jobs check any number of them.

#ifndef TENON_SERVER_WORKFLOWS_PARTS_H_
#define TENON_SERVER_WORKFLOWS_PARTS_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/workflows/suspects.h"
#include "tenon/v1/job.pb.h"

namespace tenon {

// Whether the output's verdict leaves it open that a kernel is wrong, or loses the signal.
bool MayDiverge(const v1::OutputCheck& output);

// A run of the model of `check` that gives the inputs of these parts. The flags are Dissection's.
v1::JobSpec CaptureInputs(v1::JobSpec check, const std::vector<Origins>& parts, bool absorbs,
                          bool keeps_layouts);

// A check of each of those parts against its own reference, on what the run gave.
absl::StatusOr<v1::JobSpec> CheckParts(v1::JobSpec capture, const v1::Execution& captured);

struct WrongPart {
  size_t index;
  Origins origins;  // With those that it absorbed.
  v1::OutputCheck output;
};

// The first that is surely wrong in the result of such a check, or else the first that may be.
std::optional<WrongPart> FirstWrongPart(const v1::JobResult& result);

}  // namespace tenon

#endif  // TENON_SERVER_WORKFLOWS_PARTS_H_
