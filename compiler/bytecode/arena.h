// Plans where the tensors between kernels lie in one block of memory.

#ifndef TENON_COMPILER_BYTECODE_ARENA_H_
#define TENON_COMPILER_BYTECODE_ARENA_H_

#include <cstdint>
#include <map>
#include <set>
#include <utility>

namespace tenon::bytecode {

// Plays a program's allocations in order. Each takes the smallest gap that fits, in logarithmic
// time, and starts at a multiple of kBufferAlignment.
class Arena {
 public:
  // Returns the offset.
  int64_t Allocate(int64_t bytes);
  void Free(int64_t offset, int64_t bytes);

  // The most that was ever in use, gaps included.
  int64_t size() const { return size_; }

 private:
  void AddGap(int64_t offset, int64_t bytes);
  void RemoveGap(int64_t offset);

  std::map<int64_t, int64_t> gaps_;                     // Offset to size. No two are adjacent.
  std::set<std::pair<int64_t, int64_t>> gaps_by_size_;  // Size, then offset.
  int64_t size_ = 0;
};

}  // namespace tenon::bytecode

#endif  // TENON_COMPILER_BYTECODE_ARENA_H_
