#ifndef TENON_BASE_SYSTEM_ROUNDING_H_
#define TENON_BASE_SYSTEM_ROUNDING_H_

#include <cstdint>

namespace tenon {

// The number of pieces of `size` that hold `count`, which is not negative.
constexpr int64_t DivideRoundingUp(int64_t count, int64_t size) {
  return (count + size - 1) / size;
}

// The least multiple of `alignment` that is at least `bytes`, which is not negative.
constexpr int64_t AlignUp(int64_t bytes, int64_t alignment) {
  return DivideRoundingUp(bytes, alignment) * alignment;
}

}  // namespace tenon

#endif  // TENON_BASE_SYSTEM_ROUNDING_H_
