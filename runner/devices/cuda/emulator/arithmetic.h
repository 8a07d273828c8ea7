// The instructions of PTX that only compute, as NVIDIA's manual defines them.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_ARITHMETIC_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_ARITHMETIC_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "runner/devices/cuda/emulator/program.h"

namespace tenon::runner::ptx {

// The size of a type such as "u32" or "f16x2"; 0 if it is none.
int BytesOf(std::string_view type);

struct Operation {
  Computation compute = nullptr;  // Null if the opcode is unknown.
  int source_count = 0;
  Modifiers modifiers;  // For the instruction that runs it.
};

// For a whole opcode, such as "mad.lo.s32".
Operation FindOperation(std::string_view opcode);

// Replaces the `bytes` at `place` with a computation of them and of `operands`, and returns them.
uint64_t Combine(Computation compute, std::array<uint64_t, 2> operands, char* place, size_t bytes);

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_ARITHMETIC_H_
