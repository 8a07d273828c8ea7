// The decoder of wmma, for 16 by 16 by 16 with float32 sums.
//
// The manual leaves the layout of a fragment open. Here it is that of two mma.m16n8k16 side by
// side, so each instruction becomes plain accesses or a pair of those.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_DECODE_FRAGMENTS_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_DECODE_FRAGMENTS_H_

#include "runner/devices/cuda/emulator/statement.h"

namespace tenon::runner::ptx {

void DecodeFragments(Statement& statement);

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_DECODE_FRAGMENTS_H_
