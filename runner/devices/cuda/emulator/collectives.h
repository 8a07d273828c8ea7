// The instructions of PTX that compute on the registers of a whole warp, as NVIDIA's manual defines
// them.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_COLLECTIVES_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_COLLECTIVES_H_

#include <string_view>

#include "runner/devices/cuda/emulator/program.h"

namespace tenon::runner::ptx {

struct Collective {
  Computation compute = nullptr;  // Null if the opcode is unknown.
  int source_count = 0;
};

// A shuffle, a vote or the like. The operands are two results, the sources, and the mask of
// members.
Collective FindCollective(std::string_view opcode);

// Null for any other opcode. The operands are four of D, four of A, two of B and four of C.
Computation FindMatrixProduct(std::string_view opcode);

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_COLLECTIVES_H_
