// An AArch64 processor, played by qemu-user.

#ifndef TENON_TESTS_AARCH64_QEMU_DEVICE_H_
#define TENON_TESTS_AARCH64_QEMU_DEVICE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "runner/devices/device.h"

namespace tenon::runner {

struct QemuTools {
  std::string qemu;
  std::string system_root;  // Holds glibc for AArch64.
  std::string clang;
  bool has_dot_product = false;
};

// A device whose memory is a file in `folder`, and which starts launcher.c under qemu for each
// launch. The processor is a Cortex-A53, which has nothing beyond the base instruction set and
// NEON, or with the dot product a Cortex-A76. New memory is full of NaNs, and is never reused.
absl::StatusOr<std::unique_ptr<Device>> CreateQemuDevice(const QemuTools& tools,
                                                         const std::string& folder);

}  // namespace tenon::runner

#endif  // TENON_TESTS_AARCH64_QEMU_DEVICE_H_
