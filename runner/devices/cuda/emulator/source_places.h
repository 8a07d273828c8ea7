// The places in the program's source that ".loc" gives to instructions.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_SOURCE_PLACES_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_SOURCE_PLACES_H_

#include <array>
#include <cstdint>
#include <map>

#include "absl/status/status.h"
#include "runner/devices/cuda/emulator/program.h"
#include "runner/devices/cuda/emulator/tokens.h"

namespace tenon::runner::ptx {

// Follows the ".loc" of one function's body.
class SourcePlaces {
 public:
  // For an entry, `caller` has no line.
  explicit SourcePlaces(SourcePlace caller) : caller_(caller), current_(caller) {}

  // After ".loc".
  absl::Status Read(Tokens& tokens);

  // The innermost frame that is in the file of the outermost, and so not in a library's header.
  SourcePlace current() const { return current_; }

 private:
  using Position = std::array<uint64_t, 3>;  // A file, a line and a column.

  const SourcePlace caller_;
  SourcePlace current_;
  std::map<Position, SourcePlace> places_;
};

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_SOURCE_PLACES_H_
