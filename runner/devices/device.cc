#include "runner/devices/device.h"

#include "base/status.h"

namespace tenon::runner {

absl::StatusOr<DeviceMemory> Device::Import(const MappedFile& file) {
  TENON_ASSIGN_OR_RETURN(DeviceMemory memory, Allocate(std::ssize(file.bytes())));
  TENON_RETURN_IF_ERROR(CopyToDevice(file.bytes(), memory.get()));
  return memory;
}

}  // namespace tenon::runner
