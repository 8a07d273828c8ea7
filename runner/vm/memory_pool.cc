#include "runner/vm/memory_pool.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_format.h"
#include "base/devices/kernel_abi.h"
#include "base/status.h"
#include "base/system/rounding.h"

namespace tenon::runner {
namespace {

// Scalars are cut from slabs, since an allocation of its own would double what each one costs.
constexpr int64_t kLeastBlockBytes = kBufferAlignment;
constexpr int64_t kSlabBytes = 16 << 10;

// A new block of computed size is thus at most an eighth larger than it needs to be.
constexpr int64_t kSizesPerDoubling = 8;

// An idle block serves a size that is smaller by up to this factor. A network's tensors then share
// a few blocks, as in an arena, and do not outweigh the limit on idle ones.
constexpr int64_t kMostRoomToSpare = 8;

// This much is not worth giving back.
constexpr int64_t kNegligibleBytes = 1 << 20;

int64_t SizeOfBlockFor(int64_t bytes) {
  const auto power = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)));
  return AlignUp(bytes, std::max(power / kSizesPerDoubling, kBufferAlignment));
}

}  // namespace

absl::StatusOr<MemoryPool::Block> MemoryPool::TakeFixed(int64_t bytes) {
  bytes = std::max(AlignUp(bytes, kBufferAlignment), kLeastBlockBytes);
  return Take(fixed_[bytes], bytes);
}

absl::StatusOr<MemoryPool::Block> MemoryPool::TakeComputed(int64_t bytes) {
  if (bytes <= kLeastBlockBytes) return TakeFixed(bytes);
  bytes = SizeOfBlockFor(bytes);
  for (int64_t size = bytes; size <= kMostRoomToSpare * bytes; size = SizeOfBlockFor(size + 1)) {
    const auto found = computed_.find(size);
    if (found != computed_.end() && !found->second.idle.empty()) return Take(found->second, size);
  }
  MakeRoomForComputed(bytes);
  return Take(computed_[bytes], bytes);
}

absl::StatusOr<MemoryPool::Block> MemoryPool::TakeOnce(int64_t bytes) {
  TENON_ASSIGN_OR_RETURN(DeviceMemory memory, Allocate(bytes));
  return Block(std::move(memory));
}

void MemoryPool::Rewind() {
  for (Shelves* shelves : {&fixed_, &computed_}) {
    for (auto& [size, shelf] : *shelves) std::ranges::sort(shelf.idle, {}, &DeviceMemory::get);
  }
}

void MemoryPool::Trim() {
  DropIdle(fixed_);
  DropIdle(computed_);
  peak_computed_bytes_ = 0;
}

absl::StatusOr<MemoryPool::Block> MemoryPool::Take(Shelf& shelf, int64_t bytes) {
  if (!shelf.idle.empty()) {
    Block block(std::move(shelf.idle.back()), shelf);
    shelf.idle.pop_back();
    return block;
  }
  TENON_ASSIGN_OR_RETURN(DeviceMemory memory,
                         bytes == kLeastBlockBytes ? CutFromSlab() : Allocate(bytes));
  held_bytes_ += bytes;
  // Giving a block back must not allocate.
  if (std::cmp_greater(++shelf.count, shelf.idle.capacity())) shelf.idle.reserve(2 * shelf.count);
  return Block(std::move(memory), shelf);
}

absl::StatusOr<DeviceMemory> MemoryPool::Allocate(int64_t bytes) {
  if (held_bytes_ + bytes > capacity_) Trim();
  if (held_bytes_ + bytes <= capacity_) return device_.Allocate(bytes);
  return absl::ResourceExhaustedError(absl::StrFormat(
      "the program needs %.3g GB of memory, and the device has %.3g GB",
      static_cast<double>(held_bytes_ + bytes) / 1e9, static_cast<double>(capacity_) / 1e9));
}

absl::StatusOr<DeviceMemory> MemoryPool::CutFromSlab() {
  if (slab_bytes_left_ == 0) {
    TENON_ASSIGN_OR_RETURN(slab_, Allocate(kSlabBytes));
    slab_bytes_left_ = kSlabBytes;
  }
  slab_bytes_left_ -= kLeastBlockBytes;
  return DeviceMemory(slab_, slab_.get() + slab_bytes_left_);
}

void MemoryPool::MakeRoomForComputed(int64_t bytes) {
  int64_t in_use = bytes;
  int64_t idle = 0;
  for (const auto& [size, shelf] : computed_) {  // A few hundred at the very most.
    in_use += size * (shelf.count - std::ssize(shelf.idle));
    idle += size * std::ssize(shelf.idle);
  }
  // At a new peak the sizes are growing, so the idle blocks are less likely to serve again.
  const int64_t most_idle = in_use > peak_computed_bytes_ ? in_use : 2 * peak_computed_bytes_;
  peak_computed_bytes_ = std::max(peak_computed_bytes_, in_use);
  if (idle > std::max(most_idle, kNegligibleBytes)) DropIdle(computed_);
}

void MemoryPool::DropIdle(Shelves& shelves) {
  for (auto& [size, shelf] : shelves) {
    held_bytes_ -= size * std::ssize(shelf.idle);
    shelf.count -= std::ssize(shelf.idle);
    shelf.idle = std::vector<DeviceMemory>();
    shelf.idle.reserve(shelf.count);
  }
}

}  // namespace tenon::runner
