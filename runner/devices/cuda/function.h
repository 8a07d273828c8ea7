#ifndef TENON_RUNNER_DEVICES_CUDA_FUNCTION_H_
#define TENON_RUNNER_DEVICES_CUDA_FUNCTION_H_

#include <cstdint>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "runner/devices/cuda/driver.h"

namespace tenon::v1 {
class GpuLaunch;
}  // namespace tenon::v1

namespace tenon::runner::cuda {

// An entry of a loaded module, and how to launch it.
struct Function {
  // The arguments are the usual ones of gpu.proto. Any others are made from them.
  absl::Status Launch(const Driver& driver, std::span<uint64_t> arguments, Handle stream) const;

  Handle handle;
  const v1::GpuLaunch* launch;
  uint32_t multiprocessors;  // Of the GPU.
  std::string action;        // For errors.
};

}  // namespace tenon::runner::cuda

#endif  // TENON_RUNNER_DEVICES_CUDA_FUNCTION_H_
