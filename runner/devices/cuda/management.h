// The part of NVIDIA's management library, NVML, that says what slows a GPU.

#ifndef TENON_RUNNER_DEVICES_CUDA_MANAGEMENT_H_
#define TENON_RUNNER_DEVICES_CUDA_MANAGEMENT_H_

#include <cstdint>
#include <string>
#include <vector>

namespace tenon::runner::cuda {

// Each function returns 0 if it succeeds.
struct Management {
  // An nvmlProcessInfo_t.
  struct Process {
    uint32_t id;
    uint64_t bytes;
    uint32_t gpu_instance;
    uint32_t compute_instance;
  };

  // Null if this machine has none.
  static const Management* Installed();

  // See Device::Disturbances. This process must have a context on the GPU.
  std::vector<std::string> DisturbancesOf(const char* pci_bus_id) const;

  int (*find_device)(const char* pci_bus_id, void** device);
  int (*list_processes)(void* device, uint32_t* count, Process* processes);
  int (*get_throttle_reasons)(void* device, uint64_t* reasons);
};

}  // namespace tenon::runner::cuda

#endif  // TENON_RUNNER_DEVICES_CUDA_MANAGEMENT_H_
