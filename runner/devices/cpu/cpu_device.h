#ifndef TENON_RUNNER_DEVICES_CPU_CPU_DEVICE_H_
#define TENON_RUNNER_DEVICES_CPU_CPU_DEVICE_H_

#include <memory>

#include "absl/status/status.h"
#include "runner/devices/device.h"

namespace tenon::runner {

// The host's processor. It runs kernels of base/devices/kernel_abi.h in this process, each to its
// end before Launch returns.
class CpuDevice : public Device {
 public:
  // Starts with one thread.
  static std::unique_ptr<CpuDevice> Create();

  // The number of threads that run a parallel loop, the caller included.
  virtual int threads() const = 0;
  // Applies to loaded kernels too. 0 means one for each core.
  virtual absl::Status SetThreads(int64_t threads) = 0;
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_DEVICES_CPU_CPU_DEVICE_H_
