#ifndef TENON_RUNNER_EXECUTOR_SCRIPT_H_
#define TENON_RUNNER_EXECUTOR_SCRIPT_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "runner/executor/input_sizes.h"
#include "runner/vm/signature.h"
#include "runner/vm/step.h"

namespace tenon::runner {

// The inputs of a prompt and of the steps after it, for a model with state.
//
// Nothing here knows an architecture. The axes that count a call's positions have the prompt's
// size, and then 1. Those that a state has too are a batch, of 1 unless stated. Any other open axis
// spans all the positions so far, as a mask's does, and a mask along it is all ones.
class Script {
 public:
  // `given` is for the prompt, with an entry for each input. A step repeats those whose shapes do
  // not change, and generates the rest. `prompt` counts only if nothing else tells the positions.
  static absl::StatusOr<Script> Write(const Signature& signature,
                                      std::vector<std::optional<Tensor>> given,
                                      const InputSizes& sizes, int64_t prompt, uint64_t seed);

  int64_t prompt_positions() const { return prompt_; }

  // Step 0 is the prompt.
  absl::StatusOr<std::vector<Argument>> InputsOf(int64_t step) const;

 private:
  enum class Axis : uint8_t { kFixed, kPositions, kAllPositions };

  Script() = default;

  std::vector<Port> ports_;  // With the prompt's shapes.
  std::vector<std::vector<Axis>> axes_;
  std::vector<std::optional<Tensor>> given_;
  int64_t prompt_ = 1;
  int64_t past_ = 0;  // The positions of a cache that is given.
  int64_t most_bytes_ = 0;
  uint64_t seed_ = 0;
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_EXECUTOR_SCRIPT_H_
