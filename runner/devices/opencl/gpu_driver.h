#ifndef TENON_RUNNER_DEVICES_OPENCL_GPU_DRIVER_H_
#define TENON_RUNNER_DEVICES_OPENCL_GPU_DRIVER_H_

#include "runner/devices/gpu_driver.h"

namespace tenon::runner {

// Every OpenCL platform that the installed loader knows.
extern const GpuDriver kOpenClDriver;

}  // namespace tenon::runner

#endif  // TENON_RUNNER_DEVICES_OPENCL_GPU_DRIVER_H_
