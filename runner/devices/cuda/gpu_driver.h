#ifndef TENON_RUNNER_DEVICES_CUDA_GPU_DRIVER_H_
#define TENON_RUNNER_DEVICES_CUDA_GPU_DRIVER_H_

#include "runner/devices/gpu_driver.h"

namespace tenon::runner {

// NVIDIA's GPUs, and the emulator of their PTX.
extern const GpuDriver kCudaDriver;

}  // namespace tenon::runner

#endif  // TENON_RUNNER_DEVICES_CUDA_GPU_DRIVER_H_
