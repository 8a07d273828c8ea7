// Finds the host's copy of the bytes that an access touches, and checks the access.
//
// An error's message goes after the name of the access, as in "thread 3's load of 4 bytes " and
// "is out of bounds".

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_PLACES_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_PLACES_H_

#include <array>
#include <cstdint>

#include "absl/status/statusor.h"
#include "runner/devices/cuda/emulator/cluster.h"

namespace tenon::runner::ptx {

// A lane's address, in a memory other than kGeneric.
struct Location {
  Space space;
  uint64_t address;
};

inline Location Resolve(const Address& address, const Issue& issue, int lane) {
  Location location{address.space, issue[address.base][lane] + address.offset};
  if (location.space == Space::kGeneric) {
    location.space = static_cast<Space>(location.address >> kSpaceShift);
    if (location.space == Space::kShared) location.space = Space::kCluster;
    if (location.space == Space::kGeneric) location.space = Space::kGlobal;
  }
  // The register may have 32 bits.
  if (location.space <= Space::kParameter)
    location.address = static_cast<uint32_t>(location.address);
  return location;
}

inline bool IsShared(Space space) { return space == Space::kShared || space == Space::kCluster; }

// An access by the lane itself.
inline Access AccessBy(const Issue& issue, int lane, Use use, Stamp::Tag tag) {
  const Warp& warp = issue.warp;
  const auto own = static_cast<uint8_t>(lane);
  return {use, &warp.clock, {warp.now, warp.agent, tag, own}, warp.agent, own};
}

// The block that has a shared location. It has not exited.
absl::StatusOr<Block*> OwnerOf(Location location, const Issue& issue);

// `bytes` is a power of two up to 16.
absl::StatusOr<char*> Locate(Location location, int bytes, const Access& access,
                             const Issue& issue);

// Likewise, for any number of bytes of global memory from a multiple of 16.
absl::StatusOr<char*> LocateRange(uint64_t address, uint64_t bytes, Access access,
                                  const Issue& issue);

// Likewise, for the access of each of `lanes`, and counts their traffic. An error is whole.
using Places = std::array<char*, kWarpSize>;
absl::Status LocateLanes(const Address& address, int bytes, Use use, Stamp::Tag tag, Mask lanes,
                         const Issue& issue, Places& places);

// Likewise, and writes each lane's first `bytes`. Threads may race to write the same value.
using Values = std::array<std::array<char, 16>, kWarpSize>;
absl::Status StoreLanes(const Address& address, int bytes, Stamp::Tag tag, Mask lanes,
                        const Values& values, const Issue& issue, Places& places);

// `status`, after "thread N's " and `what`.
absl::Status Blame(const Issue& issue, int lane, std::string_view what, const absl::Status& status);

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_PLACES_H_
