#include "runner/devices/cuda/emulator/requests.h"

#include <algorithm>
#include <array>

#include "absl/container/inlined_vector.h"
#include "base/system/rounding.h"

namespace tenon::runner::ptx {
namespace {

constexpr int kSectorBytes = 32;
constexpr int kBankBytes = 4;
constexpr int kBankCount = 32;

// The aligned units of this size that the addresses are in, each once.
absl::InlinedVector<uint64_t, kWarpSize> Units(const Lanes& addresses, Mask active, int size) {
  absl::InlinedVector<uint64_t, kWarpSize> units;
  ForEachLane(active, [&](int lane) { units.push_back(addresses[lane] / size); });
  std::ranges::sort(units);
  units.erase(std::ranges::unique(units).begin(), units.end());
  return units;
}

}  // namespace

Traffic GlobalRequest(const Lanes& addresses, Mask active, int bytes) {
  const int64_t wanted = std::ssize(Units(addresses, active, bytes)) * bytes;
  return {.transactions = std::ssize(Units(addresses, active, kSectorBytes)),
          .least_transactions = DivideRoundingUp(wanted, kSectorBytes)};
}

// One pass serves a word from each bank, so wide accesses go a half or a quarter of the warp at a
// time.
Traffic SharedRequest(const Lanes& addresses, Mask active, int bytes) {
  const int width = std::max(bytes, kBankBytes);
  const int lanes = kBankCount * kBankBytes / width;
  Traffic traffic{.shared_requests = 1};
  for (int first = 0; first < kWarpSize; first += lanes) {
    std::array<int, kBankCount> passes{};
    for (const uint64_t unit :
         Units(addresses, active & (kAllLanes >> (kWarpSize - lanes) << first), width))
      ++passes[unit % lanes];
    traffic.bank_conflicts += std::max(std::ranges::max(passes) - 1, 0);
  }
  return traffic;
}

}  // namespace tenon::runner::ptx
