#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_DECODE_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_DECODE_H_

#include "absl/status/status.h"
#include "runner/devices/cuda/emulator/statement.h"

namespace tenon::runner::ptx {

// Reads an instruction's operands, up to its semicolon, and adds it to the entry.
absl::Status Decode(Statement& statement);

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_DECODE_H_
