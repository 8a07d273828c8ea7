#include "runner/devices/cuda/emulator/places.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string>

#include "base/status.h"
#include "runner/devices/cuda/emulator/requests.h"

namespace tenon::runner::ptx {
namespace {

using Tag = Stamp::Tag;

constexpr int kWidestAccess = 16;
constexpr char kWritten[] = "\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1\1";

std::string NameOfThread(Stamp stamp, const Issue& issue) {
  const int warps = static_cast<int>(issue.block.warps.size());
  const int warp = Timeline::WarpOf(stamp.agent);
  std::string name = stamp.lane < kWarpSize
                         ? absl::StrCat("thread ", warp % warps * kWarpSize + stamp.lane)
                         : absl::StrCat("warp ", warp % warps);
  if (warp / warps == static_cast<int>(issue.block.rank)) return name;
  return absl::StrCat(name, " of the block of rank ", warp / warps);
}

std::string Describe(const Hazard& hazard, const Issue& issue) {
  const Stamp other = hazard.other;
  const char* const use = hazard.kind == Hazard::Kind::kRead ? "read" : "write";
  if (hazard.kind == Hazard::Kind::kUnwritten)
    return "reads what no thread has written; a barrier may be missing";
  if (hazard.kind == Hazard::Kind::kSwizzle) {
    return absl::StrCat("reads a tile that was copied with a swizzle of ", other.lane,
                        " bytes, which its descriptor does not have");
  }
  if (hazard.kind == Hazard::Kind::kProxy) {
    return absl::StrCat("reads what ", NameOfThread(other, issue),
                        " wrote, with no fence.proxy.async between");
  }
  if (other.time < issue.cluster.timeline.start())
    return absl::StrCat("races with a ", use, " by another block");
  if (other.tag == Tag::kProduct) return "overwrites an operand of a wgmma that was not awaited";
  if (other.tag == Tag::kBulk) return "meets a bulk copy that was not awaited";
  if (other.tag == Tag::kInFlight ||
      Timeline::WarpOf(other.agent) >= issue.cluster.timeline.warp_count())
    return "meets an asynchronous copy that was not awaited";
  return absl::StrCat("races with a ", use, " by ", NameOfThread(other, issue),
                      "; a barrier is missing");
}

// Whether the launch may touch the bytes, all in one of its regions.
bool EnterRegion(uint64_t address, uint64_t bytes, Cluster& cluster) {
  if (!cluster.launch.regions || IsWithin(cluster.last_region, address, bytes)) return true;
  for (const Variable& region : *cluster.launch.regions) {
    if (!IsWithin(region, address, bytes)) continue;
    cluster.last_region = region;
    return true;
  }
  return false;
}

absl::Status OutOfRegions(uint64_t address, const std::vector<Variable>& regions) {
  const Variable nearest = std::ranges::min(regions, {}, [&](const Variable& region) {
    return address < region.start ? region.start - address
                                  : address - std::min(address, region.start + region.bytes);
  });
  return Fault("is out of bounds, at offset ", static_cast<int64_t>(address - nearest.start),
               " of a tensor of ", nearest.bytes, " bytes");
}

bool IsTooSoon(const Access& access, const Cluster& cluster) {
  return cluster.launch.overlaps && (*access.clock)[kEarlierLaunch] == 0;
}

absl::StatusOr<char*> FindShared(Location location, int bytes, const Access& access,
                                 const Issue& issue) {
  Block* block = &issue.block;
  if (location.address >> kRankShift != block->rank) {
    TENON_ASSIGN_OR_RETURN(block, OwnerOf(location, issue));
    const bool is_own = access.stamp.agent == access.warp;
    block->visits.Raise(is_own ? issue.cluster.timeline.Progress(access.warp) : access.stamp.agent,
                        access.stamp.time);
  }
  const uint32_t offset = OffsetInBlock(location.address);
  if (!IsWithin(issue.cluster.shared_variables, offset, bytes))
    return Fault("is out of bounds of shared memory");
  char* const data = &block->shared[offset];
  if (const Hazard hazard = block->shadow.Touch(location.address, bytes, access, data))
    return Fault("in shared memory ", Describe(hazard, issue));
  return data;
}

absl::StatusOr<char*> FindGlobal(uint64_t address, int bytes, const Access& access,
                                 const Issue& issue) {
  Cluster& cluster = issue.cluster;
  const auto place = [&] { return cluster.global.Describe(address); };
  const GlobalMemory::Span span = cluster.global.Find(address, bytes);
  if (span.data == nullptr) return Fault("is out of bounds, at ", place());
  if (!EnterRegion(address, bytes, cluster)) return OutOfRegions(address, *cluster.launch.regions);
  if (IsTooSoon(access, cluster))
    return Fault("in global memory comes before any griddepcontrol.wait");
  if (access.use == Use::kWrite) std::memset(span.is_written, 1, bytes);
  if (std::memcmp(span.is_written, kWritten, bytes) != 0)
    return Fault("reads uninitialised memory, at ", place());
  if (const Hazard hazard = cluster.global_shadow.Touch(address, bytes, access, span.data))
    return Fault("in global memory, at ", place(), ", ", Describe(hazard, issue));
  return span.data;
}

// The usual access, whose lanes are all aligned and within one variable of the block or one tensor.
// It goes as far as it can with no fault, and returns the lanes that are left.
template <int kBytes>
Mask LocateTogether(Space space, const Lanes& addresses, const Access& access, Mask lanes,
                    const Issue& issue, Places& places) {
  uint64_t first = UINT64_MAX;
  uint64_t last = 0;
  uint64_t bits = 0;
  ForEachLane(lanes, [&](int lane) {
    first = std::min(first, addresses[lane]);
    last = std::max(last, addresses[lane]);
    bits |= addresses[lane];
  });
  if (bits % kBytes != 0 || last - first > UINT32_MAX || access.stamp.tag == Tag::kStrong)
    return lanes;
  const uint64_t bytes = last - first + kBytes;
  Cluster& cluster = issue.cluster;
  Shadow* shadow = &cluster.global_shadow;
  char* data = nullptr;
  if (space == Space::kShared) {
    const uint64_t offset = first - (uint64_t{issue.block.rank} << kRankShift);
    if (!IsWithin(cluster.shared_variables, offset, bytes)) return lanes;
    shadow = &issue.block.shadow;
    data = &issue.block.shared[offset];
  } else {
    const GlobalMemory::Span span = cluster.global.Find(first, bytes);
    if (span.data == nullptr || IsTooSoon(access, cluster) || !EnterRegion(first, bytes, cluster))
      return lanes;
    bool is_written = true;
    ForEachLane(lanes, [&](int lane) {
      char* const flags = span.is_written + (addresses[lane] - first);
      if (access.use == Use::kWrite) std::memset(flags, 1, kBytes);
      is_written &= std::memcmp(flags, kWritten, kBytes) == 0;
    });
    if (!is_written) return lanes;
    data = span.data;
  }
  ForEachLane(lanes, [&](int lane) { places[lane] = data + (addresses[lane] - first); });
  return shadow->TouchLanes(addresses, lanes, kBytes, access);
}

template <int kBytes>
absl::Status LocateEach(const Address& address, Access access, Mask lanes, const Values* values,
                        const Issue& issue, Places& places) {
  if (lanes == 0) return absl::OkStatus();
  Lanes addresses;
  Space space = address.space;
  Mask rest = lanes;
  if (space == Space::kShared || space == Space::kGlobal) {
    const uint64_t width = space == Space::kShared ? UINT32_MAX : UINT64_MAX;
    const Lanes& bases = issue[address.base];
    for (int lane = 0; lane < kWarpSize; ++lane)
      addresses[lane] = (bases[lane] + address.offset) & width;
    rest = LocateTogether<kBytes>(space, addresses, access, lanes, issue, places);
  }
  if (values != nullptr) {
    ForEachLane(lanes & ~rest,
                [&](int lane) { std::memcpy(places[lane], (*values)[lane].data(), kBytes); });
  }
  for (; rest != 0; rest &= rest - 1) {
    const int lane = std::countr_zero(rest);
    const Location location = Resolve(address, issue, lane);
    space = location.space;
    addresses[lane] = location.address;
    access.lane = access.stamp.lane = lane;
    if (values != nullptr) access.value = (*values)[lane].data();
    const absl::StatusOr<char*> place = Locate(location, kBytes, access, issue);
    if (!place.ok()) {
      const char* const what = access.use == Use::kRead ? "load" : "store";
      return Blame(issue, lane, absl::StrCat(what, " of ", kBytes, " bytes"), place.status());
    }
    places[lane] = *place;
    if (values != nullptr) std::memcpy(*place, access.value, kBytes);
  }
  if (Traffic* const traffic = issue.cluster.traffic; traffic != nullptr) {
    if (IsShared(space)) *traffic += SharedRequest(addresses, lanes, kBytes);
    if (space == Space::kGlobal) *traffic += GlobalRequest(addresses, lanes, kBytes);
  }
  return absl::OkStatus();
}

auto* LocatorOf(int bytes) {
  constexpr std::array kLocators = {LocateEach<1>, LocateEach<2>, LocateEach<4>, LocateEach<8>,
                                    LocateEach<16>};
  return kLocators[std::countr_zero(static_cast<unsigned>(bytes))];
}

}  // namespace

absl::StatusOr<Block*> OwnerOf(Location location, const Issue& issue) {
  const uint64_t rank = location.address >> kRankShift;
  if (rank == issue.block.rank) return &issue.block;
  if (location.space != Space::kCluster || rank >= issue.cluster.blocks.size())
    return Fault("is out of bounds of shared memory");
  Block& block = issue.cluster.blocks[rank];
  if (block.live_threads > 0) return &block;
  return Fault("touches the shared memory of the block of rank ", rank, ", which has exited");
}

absl::StatusOr<char*> Locate(Location location, int bytes, const Access& access,
                             const Issue& issue) {
  const auto [space, address] = location;
  const Launch& launch = issue.cluster.launch;
  if ((address & (bytes - 1)) != 0) return Fault("is not aligned to its size");
  if (IsShared(space)) return FindShared(location, bytes, access, issue);
  if (space == Space::kLocal) {
    if (!IsWithin(launch.entry->local, address, bytes))
      return Fault("is out of bounds of its local memory");
    return &issue.block.local[issue.ThreadOf(access.lane) * EndOf(launch.entry->local) + address];
  }
  if (space == Space::kParameter) {
    if (access.use != Use::kRead || !IsWithin(launch.entry->parameters, address, bytes))
      return Fault("is not a read within a parameter");
    return const_cast<char*>(&launch.arguments[address]);
  }
  return FindGlobal(address, bytes, access, issue);
}

absl::StatusOr<char*> LocateRange(uint64_t address, uint64_t bytes, Access access,
                                  const Issue& issue) {
  char* first = nullptr;
  for (uint64_t done = 0; done < bytes;) {
    const int step = std::bit_floor(std::min<uint64_t>(bytes - done, kWidestAccess));
    TENON_ASSIGN_OR_RETURN(char* const place,
                           Locate({Space::kGlobal, address + done}, step, access, issue));
    if (done == 0) first = place;
    done += step;
    if (access.value != nullptr) access.value += step;
  }
  return first;
}

absl::Status LocateLanes(const Address& address, int bytes, Use use, Tag tag, Mask lanes,
                         const Issue& issue, Places& places) {
  return LocatorOf(bytes)(address, AccessBy(issue, 0, use, tag), lanes, nullptr, issue, places);
}

absl::Status StoreLanes(const Address& address, int bytes, Tag tag, Mask lanes,
                        const Values& values, const Issue& issue, Places& places) {
  return LocatorOf(bytes)(address, AccessBy(issue, 0, Use::kWrite, tag), lanes, &values, issue,
                          places);
}

absl::Status Blame(const Issue& issue, int lane, std::string_view what,
                   const absl::Status& status) {
  if (status.ok()) return status;
  return Fault("thread ", issue.ThreadOf(lane), "'s ", what, " ", status.message());
}

}  // namespace tenon::runner::ptx
