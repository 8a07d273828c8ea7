#include "runner/devices/cuda/emulator/memory.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace tenon::runner::ptx {

uint64_t GlobalMemory::Allocate(uint64_t bytes) {
  if (bytes == 0 || bytes > room_) return 0;
  std::unique_ptr<char, decltype(&std::free)> data(static_cast<char*>(std::calloc(bytes, 2)),
                                                   std::free);
  const uint64_t address = data == nullptr ? 0 : allocations_.Add(bytes, std::move(data));
  if (address != 0) room_ -= bytes;
  return address;
}

bool GlobalMemory::Free(uint64_t address) {
  const Book::Entry* allocation = allocations_.Near(address);
  if (allocation == nullptr || allocation->start != address) return false;
  room_ += allocation->bytes;
  last_ = nullptr;
  allocations_.Remove(address);
  return true;
}

std::string GlobalMemory::Describe(uint64_t address) const {
  const Book::Entry* nearest = allocations_.Near(address);
  if (nearest == nullptr)
    return absl::StrCat("0x", absl::Hex(address), ", which is in no allocation");
  return absl::StrCat("offset ", static_cast<int64_t>(address - nearest->start),
                      " of an allocation of ", nearest->bytes, " bytes");
}

}  // namespace tenon::runner::ptx
