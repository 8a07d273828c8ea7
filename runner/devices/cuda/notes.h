#ifndef TENON_RUNNER_DEVICES_CUDA_NOTES_H_
#define TENON_RUNNER_DEVICES_CUDA_NOTES_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace tenon::runner::cuda {

// The host's copy of a table on the GPU, from which launches read the numbers that change from call
// to call. Calls that note as many numbers in the same order find them in the same places.
class Notes {
 public:
  static constexpr size_t kBytes = 256 << 10;

  // Gives their offset, unless the table is full.
  std::optional<size_t> Add(std::span<const int64_t> values);
  // The next go at the start again, so no launch that reads these may be yet to come.
  void Rewind() { used_ = 0; }

  // The bytes that the GPU lacks, which the caller must now send. Most often there are none.
  struct Change {
    size_t offset;
    std::string_view bytes;
  };
  Change TakeChange();

 private:
  // The rest counts words.
  std::vector<int64_t> words_;
  size_t used_ = 0;
  size_t changed_begin_ = SIZE_MAX;
  size_t changed_end_ = 0;
};

}  // namespace tenon::runner::cuda

#endif  // TENON_RUNNER_DEVICES_CUDA_NOTES_H_
