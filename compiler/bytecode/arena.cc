#include "compiler/bytecode/arena.h"

#include <algorithm>

#include "base/devices/kernel_abi.h"
#include "compiler/loop/fold.h"

namespace tenon::bytecode {

int64_t Arena::Allocate(int64_t bytes) {
  bytes = loop::RoundUp(bytes, kBufferAlignment);
  if (bytes == 0) return 0;
  int64_t offset = size_;
  if (const auto fit = gaps_by_size_.lower_bound({bytes, 0}); fit != gaps_by_size_.end()) {
    const auto [room, start] = *fit;
    offset = start;
    RemoveGap(start);
    if (room > bytes) AddGap(start + bytes, room - bytes);
  } else if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
    offset = gaps_.rbegin()->first;
    RemoveGap(offset);
  }
  size_ = std::max(size_, offset + bytes);
  return offset;
}

void Arena::Free(int64_t offset, int64_t bytes) {
  int64_t end = offset + loop::RoundUp(bytes, kBufferAlignment);
  if (end == offset) return;
  if (const auto after = gaps_.find(end); after != gaps_.end()) {
    end += after->second;
    RemoveGap(after->first);
  }
  if (auto before = gaps_.lower_bound(offset);
      before != gaps_.begin() && (--before, before->first + before->second == offset)) {
    offset = before->first;
    RemoveGap(offset);
  }
  AddGap(offset, end - offset);
}

void Arena::AddGap(int64_t offset, int64_t bytes) {
  gaps_.emplace(offset, bytes);
  gaps_by_size_.emplace(bytes, offset);
}

void Arena::RemoveGap(int64_t offset) {
  gaps_by_size_.erase({gaps_.at(offset), offset});
  gaps_.erase(offset);
}

}  // namespace tenon::bytecode
