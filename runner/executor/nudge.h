// Moves what a model computes from by about its rounding error, to see how far its outputs follow.

#ifndef TENON_RUNNER_EXECUTOR_NUDGE_H_
#define TENON_RUNNER_EXECUTOR_NUDGE_H_

#include <compare>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "base/blobs/blob_folder.h"
#include "base/tensor.h"
#include "runner/vm/signature.h"

namespace tenon::v1 {
class Manifest;
}  // namespace tenon::v1

namespace tenon::runner {

// One way to move each element up or down.
struct Nudge {
  // A fine one is a few units of the last place. A coarse one moves about one value in 250 to the
  // next step of an 8-bit quantiser.
  bool is_coarse = false;
  uint32_t turn = 0;  // Turns 2n and 2n + 1 are opposite.

  auto operator<=>(const Nudge&) const = default;
};

std::vector<Tensor> Nudged(std::vector<Tensor> inputs, const std::vector<Port>& ports, Nudge nudge);

// For a quantised model whose inputs no nudge moves, as when they are tokens: moves its scales,
// biases and other small weights of floats. False for any other model, which stays as it was.
absl::StatusOr<bool> NudgeWeights(v1::Manifest& manifest, const BlobSource& blobs, Nudge nudge);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_EXECUTOR_NUDGE_H_
