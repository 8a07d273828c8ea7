// A kernel that copies words between addresses which it reads from a note. Unlike a copy by the
// driver, it can stay in a graph while they change.

#ifndef TENON_RUNNER_DEVICES_CUDA_NOTED_COPY_H_
#define TENON_RUNNER_DEVICES_CUDA_NOTED_COPY_H_

#include <cstdint>

#include "tenon/v1/gpu.pb.h"

namespace tenon::runner::cuda {

inline constexpr int64_t kNotedWordBytes = 4;
// One block does the copy, so a larger one is left to the driver.
inline constexpr int64_t kMostNotedBytes = 64 << 10;

// Its one buffer holds the source, the destination and the bytes, all multiples of a word.
const v1::GpuKernel& NotedCopy();

}  // namespace tenon::runner::cuda

#endif  // TENON_RUNNER_DEVICES_CUDA_NOTED_COPY_H_
