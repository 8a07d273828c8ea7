// Decoders of the instructions that touch memory.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_DECODE_ACCESSES_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_DECODE_ACCESSES_H_

#include "runner/devices/cuda/emulator/statement.h"

namespace tenon::runner::ptx {

void DecodeAccess(Statement& statement);    // ld and st.
void DecodeAtomic(Statement& statement);    // atom and red.
void DecodeMatrices(Statement& statement);  // ldmatrix and stmatrix.
void DecodeCopy(Statement& statement);      // cp.

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_DECODE_ACCESSES_H_
