#ifndef TENON_RUNNER_VM_MEMORY_POOL_H_
#define TENON_RUNNER_VM_MEMORY_POOL_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "runner/devices/device.h"

namespace tenon::runner {

// One processor's memory, kept for reuse. Taking a block and giving it back take constant time.
class MemoryPool {
  // The blocks of one size.
  struct Shelf {
    int64_t count = 0;  // Those in use too.
    std::vector<DeviceMemory> idle;
  };

 public:
  // Memory that returns to its pool when this is destroyed. The pool must outlive it.
  class Block {
   public:
    Block() = default;
    // Memory that belongs to no pool.
    explicit Block(DeviceMemory memory) : memory_(std::move(memory)) {}

    Block(Block&& other) noexcept { *this = std::move(other); }
    Block& operator=(Block&& other) noexcept {
      memory_.swap(other.memory_);
      std::swap(shelf_, other.shelf_);
      return *this;
    }
    ~Block() {
      if (shelf_ != nullptr) shelf_->idle.push_back(std::move(memory_));
    }

    std::byte* data() const { return memory_.get(); }

   private:
    friend class MemoryPool;
    Block(DeviceMemory memory, Shelf& shelf) : memory_(std::move(memory)), shelf_(&shelf) {}

    DeviceMemory memory_;
    Shelf* shelf_ = nullptr;
  };

  // The pool refuses to hold more than `capacity` bytes, since Linux grants memory that it does not
  // have, and then kills whoever touches it.
  MemoryPool(Device& device, int64_t capacity) : device_(device), capacity_(capacity) {}

  // Each of these gives uninitialised memory, aligned to kBufferAlignment.

  // For a size that the program states. There are only so many, so each is exact and is kept.
  absl::StatusOr<Block> TakeFixed(int64_t bytes);
  // For a size that the program computed. Near sizes share blocks, and the idle ones are dropped
  // once they outweigh twice the most that was ever in use at one time.
  absl::StatusOr<Block> TakeComputed(int64_t bytes);
  // For memory that is needed once, and is then freed. It does not count as held.
  absl::StatusOr<Block> TakeOnce(int64_t bytes);

  // After this, the same requests get the same blocks, in whatever order those came back.
  void Rewind();

  // Frees the blocks that are not in use.
  void Trim();

  // Lowers its capacity.
  void Limit(int64_t bytes) { capacity_ = std::min(capacity_, bytes); }

  int64_t held_bytes() const { return held_bytes_; }
  int64_t capacity() const { return capacity_; }

 private:
  using Shelves = absl::node_hash_map<int64_t, Shelf>;  // By the size of their blocks.

  absl::StatusOr<Block> Take(Shelf& shelf, int64_t bytes);
  absl::StatusOr<DeviceMemory> Allocate(int64_t bytes);
  // A block of the least size.
  absl::StatusOr<DeviceMemory> CutFromSlab();
  void MakeRoomForComputed(int64_t bytes);
  void DropIdle(Shelves& shelves);

  Device& device_;
  int64_t capacity_;
  Shelves fixed_;
  Shelves computed_;
  int64_t held_bytes_ = 0;
  int64_t peak_computed_bytes_ = 0;
  DeviceMemory slab_;
  int64_t slab_bytes_left_ = 0;
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_MEMORY_POOL_H_
