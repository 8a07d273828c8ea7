#include "runner/devices/cuda/notes.h"

#include <algorithm>
#include <utility>

#include "base/devices/kernel_abi.h"
#include "base/system/rounding.h"

namespace tenon::runner::cuda {
namespace {

constexpr size_t kWordBytes = sizeof(int64_t);

}  // namespace

std::optional<size_t> Notes::Add(std::span<const int64_t> values) {
  const size_t end = AlignUp(used_ + values.size(), kBufferAlignment / kWordBytes);
  if (end * kWordBytes > kBytes) return std::nullopt;
  const size_t begin = std::exchange(used_, end);
  if (end > words_.size() || !std::equal(values.begin(), values.end(), &words_[begin])) {
    words_.resize(std::max(words_.size(), end));
    std::ranges::copy(values, &words_[begin]);
    changed_begin_ = std::min(changed_begin_, begin);
    changed_end_ = std::max(changed_end_, end);
  }
  return begin * kWordBytes;
}

Notes::Change Notes::TakeChange() {
  const size_t end = std::exchange(changed_end_, 0);
  const size_t begin = std::min(std::exchange(changed_begin_, SIZE_MAX), end);
  return {begin * kWordBytes,
          {reinterpret_cast<const char*>(words_.data() + begin), (end - begin) * kWordBytes}};
}

}  // namespace tenon::runner::cuda
