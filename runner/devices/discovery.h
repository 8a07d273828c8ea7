// This machine's GPUs, by their names: "cuda:N", "opencl:N" and "cuda-emulated".

#ifndef TENON_RUNNER_DEVICES_DISCOVERY_H_
#define TENON_RUNNER_DEVICES_DISCOVERY_H_

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "runner/devices/device.h"

namespace tenon::runner {

struct RealGpus {
  std::vector<v1::Device> devices;
  std::map<std::string, std::string> absences;  // See HostSurvey.
};

// All but the emulated one. This starts their drivers, which a process that is to last should not
// do.
RealGpus FindRealGpus();
v1::Device DescribeEmulatedGpu();

absl::StatusOr<std::unique_ptr<Device>> OpenGpu(std::string_view name);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_DEVICES_DISCOVERY_H_
