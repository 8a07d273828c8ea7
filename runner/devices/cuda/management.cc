#include "runner/devices/cuda/management.h"

#include <optional>

#include "absl/strings/str_cat.h"
#include "runner/devices/driver_library.h"

namespace tenon::runner::cuda {
namespace {

constexpr uint32_t kMostProcesses = 1024;

// Of nvmlClocksThrottleReasons. The others are for a GPU that is idle, or whose clocks were set.
constexpr uint64_t kForPower = 0x4 | 0x80;
constexpr uint64_t kForHeat = 0x20 | 0x40;
constexpr uint64_t kByHardware = 0x8;

std::optional<Management> Load() {
  DriverLibrary library("libnvidia-ml.so.1");
  Management management{};
  int (*init)() = nullptr;
  library.Find("nvmlInit_v2", init);
  library.Find("nvmlDeviceGetHandleByPciBusId_v2", management.find_device);
  library.Find("nvmlDeviceGetComputeRunningProcesses_v3", management.list_processes);
  library.Find("nvmlDeviceGetCurrentClocksThrottleReasons", management.get_throttle_reasons);
  if (!library.status().ok() || init() != 0) return std::nullopt;
  return management;
}

}  // namespace

const Management* Management::Installed() {
  static const std::optional<Management> kManagement = Load();
  return kManagement ? &*kManagement : nullptr;
}

std::vector<std::string> Management::DisturbancesOf(const char* pci_bus_id) const {
  std::vector<std::string> found;
  void* device = nullptr;
  if (find_device(pci_bus_id, &device) != 0) return found;
  // In a container the ids are the host's, so only their number tells of others.
  std::vector<Process> processes(kMostProcesses);
  if (uint32_t count = kMostProcesses;
      list_processes(device, &count, processes.data()) == 0 && count > 1)
    found.push_back(absl::StrCat("other processes use the GPU: ", count - 1));
  uint64_t reasons = 0;
  if (get_throttle_reasons(device, &reasons) != 0) return found;
  if ((reasons & kForPower) != 0) found.emplace_back("the GPU is throttled, for power");
  if ((reasons & kForHeat) != 0) found.emplace_back("the GPU is throttled, for heat");
  if ((reasons & (kForPower | kForHeat | kByHardware)) == kByHardware)
    found.emplace_back("the GPU is throttled");
  return found;
}

}  // namespace tenon::runner::cuda
