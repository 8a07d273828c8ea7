#ifndef TENON_RUNNER_DEVICES_CUDA_CUDA_DEVICE_H_
#define TENON_RUNNER_DEVICES_CUDA_CUDA_DEVICE_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runner/devices/cuda/driver.h"
#include "runner/devices/device.h"

namespace tenon::runner {

// The GPU with this number among the driver's. Its features are those that
// base/devices/gpu_features.h describes.
absl::StatusOr<v1::Device> DescribeCudaDevice(const cuda::Driver& driver, int ordinal);

// It runs the kernels of proto/tenon/v1/gpu.proto, for the thread that opened it. After an error
// with the code kInternal, this process may be unable to use the GPU again.
absl::StatusOr<std::unique_ptr<Device>> OpenCudaDevice(const cuda::Driver& driver, int ordinal);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_DEVICES_CUDA_CUDA_DEVICE_H_
