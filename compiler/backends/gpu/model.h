#ifndef TENON_COMPILER_BACKENDS_GPU_MODEL_H_
#define TENON_COMPILER_BACKENDS_GPU_MODEL_H_

#include <algorithm>
#include <cstdint>

namespace tenon::loop {

// What schedules and passes may assume of a GPU.
struct GpuModel {
  bool is_cuda() const { return capability > 0; }
  // Whether it has the tensor cores, the asynchronous copies and the bfloat16 of sm_80.
  bool is_ampere() const { return capability >= 80; }

  int64_t max_threads() const { return std::min<int64_t>(is_cuda() ? 1024 : 256, stated_threads); }
  // For one block. Code for sm_80 also runs on sm_86, which has less.
  int64_t shared_bytes() const {
    const int64_t least = is_ampere() ? 99 : (is_cuda() ? 48 : 32);
    return std::min((capability >= 90 && capability < 120 ? 227 : least) << 10,
                    stated_shared_bytes);
  }

  int capability = 0;  // 90 for sm_90, and 0 for OpenCL.
  bool allows_tf32 = false;
  // The lower limits that a target may state.
  int64_t stated_threads = INT64_MAX;
  int64_t stated_shared_bytes = INT64_MAX;
};

}  // namespace tenon::loop

#endif  // TENON_COMPILER_BACKENDS_GPU_MODEL_H_
