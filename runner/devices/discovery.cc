#include "runner/devices/discovery.h"

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "runner/devices/cuda/cuda_device.h"
#include "runner/devices/cuda/emulator/emulator.h"
#include "runner/devices/gpu.h"
#include "runner/devices/opencl/opencl_device.h"
#include "tenon/v1/target.pb.h"

namespace tenon::runner {
namespace {

absl::StatusOr<std::vector<v1::Device>> DescribeCudaDevices() {
  TENON_ASSIGN_OR_RETURN(const cuda::Driver* driver, cuda::InstalledDriver());
  int count = 0;
  TENON_RETURN_IF_ERROR(Check(*driver, driver->device_get_count(&count), "be counted"));
  std::vector<v1::Device> devices;
  absl::Status failure;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    absl::StatusOr<v1::Device> gpu = DescribeCudaDevice(*driver, ordinal);
    failure.Update(gpu.status());
    if (gpu.ok()) devices.push_back(*std::move(gpu));
  }
  if (devices.empty() && !failure.ok()) return failure;
  return devices;
}

}  // namespace

RealGpus FindRealGpus() {
  RealGpus gpus;
  for (const auto& [kind, found] :
       {std::pair("cuda", DescribeCudaDevices()), {"opencl", DescribeOpenClDevices()}}) {
    if (found.ok() && !found->empty()) {
      gpus.devices.insert(gpus.devices.end(), found->begin(), found->end());
    } else {
      gpus.absences[kind] = found.ok() ? "its library finds no device" : found.status().message();
    }
  }
  return gpus;
}

v1::Device DescribeEmulatedGpu() { return DescribeCudaDevice(cuda::EmulatedDriver(), 0).value(); }

absl::StatusOr<std::unique_ptr<Device>> OpenGpu(std::string_view name) {
  if (name == kEmulatorName) {
    cuda::ExplainHostAccesses();
    return OpenCudaDevice(cuda::EmulatedDriver(), 0);
  }
  const auto [kind, number] =
      std::pair<std::string_view, std::string_view>(absl::StrSplit(name, absl::MaxSplits(':', 1)));
  int ordinal = 0;
  if ((kind != "cuda" && kind != "opencl") || !absl::SimpleAtoi(number, &ordinal))
    return InputError("\"", name, "\" names no GPU");
  if (kind == "opencl") return OpenOpenClDevice(ordinal);
  const absl::StatusOr<const cuda::Driver*> driver = cuda::InstalledDriver();
  if (!driver.ok()) return absl::UnavailableError(driver.status().message());
  return OpenCudaDevice(**driver, ordinal);
}

}  // namespace tenon::runner
