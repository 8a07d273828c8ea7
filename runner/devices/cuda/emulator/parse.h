#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_PARSE_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_PARSE_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "runner/devices/cuda/emulator/program.h"

namespace tenon::runner::ptx {

// An instruction or a directive that the emulator does not know is an
// error, with its line.
absl::StatusOr<Module> Parse(std::string_view text);

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_PARSE_H_
