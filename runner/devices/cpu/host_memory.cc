#include "runner/devices/cpu/host_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "absl/strings/str_cat.h"
#include "base/devices/kernel_abi.h"

namespace tenon::runner {
namespace {

absl::Status OutOfMemory(int64_t bytes) {
  return absl::ResourceExhaustedError(
      absl::StrCat("the runner cannot allocate ", bytes, " bytes of memory"));
}

}  // namespace

absl::StatusOr<DeviceMemory> AllocateHostMemory(int64_t bytes) {
  const int64_t huge_bytes = (bytes + kHugePageBytes / 2) / kHugePageBytes * kHugePageBytes;
  if (huge_bytes == 0) {
    void* start = nullptr;
    if (posix_memalign(&start, kBufferAlignment, std::max<int64_t>(bytes, 1)) != 0) {
      return OutOfMemory(bytes);
    }
    return DeviceMemory(static_cast<std::byte*>(start), std::free);
  }

  // The slack for alignment is never touched, so it costs address space alone.
  const size_t used = std::max(bytes, huge_bytes);
  const size_t mapped = used + kHugePageBytes;
  void* const mapping =
      mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return OutOfMemory(bytes);
  void* start = mapping;
  size_t space = mapped;
  std::align(kHugePageBytes, used, start, space);
  madvise(start, huge_bytes, MADV_HUGEPAGE);  // Small pages serve if this fails.
  return DeviceMemory(static_cast<std::byte*>(start),
                      [mapping, mapped](std::byte*) { munmap(mapping, mapped); });
}

}  // namespace tenon::runner
