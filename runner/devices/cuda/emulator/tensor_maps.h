// The emulator's CUtensorMap, and the rows of a tensor that a copy through one touches.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_TENSOR_MAPS_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_TENSOR_MAPS_H_

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "runner/devices/cuda/driver.h"

namespace tenon::runner::ptx {

inline constexpr uint32_t kMaxRank = 5;

// Moves the 16-byte chunks of shared memory about, within each `span` of 32, 64 or 128 bytes. A
// span of 0 moves nothing.
inline uint32_t Swizzle(uint32_t address, uint32_t span) {
  return span == 0 ? address : address ^ (address >> 3 & (span - 16));
}

// What both of the driver's encoders take.
struct TensorArguments {
  int element_type;
  uint32_t rank;
  uint64_t address;
  const uint64_t* extents;
  const uint64_t* strides;
  const uint32_t* steps;
  int interleave;
  int swizzle;
  int promotion;
  int fill;
};

// These refuse what NVIDIA's driver does, and also interleaved layouts and a fill with NaN.
absl::Status EncodeTiled(const TensorArguments& tensor, const uint32_t* box, cuda::TensorMap* map);
absl::Status EncodeIm2col(const TensorArguments& tensor, const int* lower_corner,
                          const int* upper_corner, uint32_t channels, uint32_t pixels,
                          cuda::TensorMap* map);

// What a copy moves. In shared memory its rows are back to back, and then swizzled.
struct Box {
  // The part of a row that is within the tensor. A load fills the rest with zeros.
  struct Row {
    uint64_t address = 0;
    uint32_t first_byte = 0;
    uint32_t bytes = 0;
  };

  uint32_t row_bytes;
  uint32_t swizzle;
  std::vector<Row> rows;
  std::string_view type;  // Of its elements, as PTX names it.
};

// `offsets` is empty for a tiled map. An error is what a GPU would stop at.
absl::StatusOr<Box> FindBox(const cuda::TensorMap& map, std::span<const int64_t> coordinates,
                            std::span<const int64_t> offsets);

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_TENSOR_MAPS_H_
