// Decoders of the instructions that synchronise.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_DECODE_BARRIERS_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_DECODE_BARRIERS_H_

#include "runner/devices/cuda/emulator/statement.h"

namespace tenon::runner::ptx {

void DecodeBarrier(Statement& statement);  // bar and barrier.
void DecodeMbarrier(Statement& statement);
void DecodeFence(Statement& statement);  // fence and membar.
void DecodeGridDependency(Statement& statement);

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_DECODE_BARRIERS_H_
