// The 16-bit floats, by their bits.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_HALVES_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_HALVES_H_

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace tenon::runner::ptx {

template <int kFractionBits>
struct Half {
  static constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  static constexpr uint32_t kUnit = 1 << kFractionBits;  // In the exponent's last place.
  static constexpr uint32_t kInfinity = 0x8000 - kUnit;

  static float ToFloat(uint16_t bits) {
    const uint32_t size = bits & 0x7fffU;
    // The two have the same layout but for the bias, subnormal numbers too.
    float value = std::bit_cast<float>(size << (23 - kFractionBits)) *
                  std::bit_cast<float>((254U - kBias) << 23);
    if (size >= kInfinity)
      value = size == kInfinity ? std::numeric_limits<float>::infinity()
                                : std::numeric_limits<float>::quiet_NaN();
    return bits == size ? value : -value;
  }

  // To the nearest, with ties to even.
  static uint16_t Of(double value) {
    if (std::isnan(value)) return 0x7fff;
    const int exponent = std::clamp(std::ilogb(value), 1 - kBias, kBias + 1);
    const double steps = std::nearbyint(std::ldexp(std::abs(value), kFractionBits - exponent));
    const double size = std::min<double>(kUnit * (exponent + kBias - 1.0) + steps, kInfinity);
    return static_cast<uint16_t>(size) | (std::signbit(value) ? 0x8000 : 0);
  }
};

using Float16 = Half<10>;
using BFloat16 = Half<7>;

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_HALVES_H_
