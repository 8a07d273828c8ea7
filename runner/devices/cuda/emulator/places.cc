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
  const std::string name = stamp.lane < kWarpSize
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

// Finds the launch's region that has the bytes. An error names the nearest.
absl::Status EnterRegion(uint64_t address, int bytes, Cluster& cluster) {
  const std::vector<Variable>& regions = *cluster.launch.regions;
  for (const Variable& region : regions) {
    if (!IsWithin(region, address, bytes)) continue;
    cluster.last_region = region;
    return absl::OkStatus();
  }
  const Variable nearest = std::ranges::min(regions, {}, [&](const Variable& region) {
    return address < region.start ? region.start - address
                                  : address - std::min(address, region.start + region.bytes);
  });
  return Fault("is out of bounds, at offset ", static_cast<int64_t>(address - nearest.start),
               " of a tensor of ", nearest.bytes, " bytes");
}

// These return null for an access at fault, and then say why.

char* Refuse(absl::Status& status, absl::Status reason) {
  status = std::move(reason);
  return nullptr;
}

[[gnu::always_inline]] inline char* FindShared(Location location, int bytes, const Access& access,
                                               const Issue& issue, absl::Status& status) {
  Block* block = &issue.block;
  if (location.address >> kRankShift != block->rank) [[unlikely]] {
    const absl::StatusOr<Block*> owner = OwnerOf(location, issue);
    if (!owner.ok()) return Refuse(status, owner.status());
    block = *owner;
    const bool is_own = access.stamp.agent == access.warp;
    block->visits.Raise(is_own ? issue.cluster.timeline.Progress(access.warp) : access.stamp.agent,
                        access.stamp.time);
  }
  const uint32_t offset = OffsetInBlock(location.address);
  if (!IsWithin(issue.cluster.shared_variables, offset, bytes)) [[unlikely]]
    return Refuse(status, Fault("is out of bounds of shared memory"));
  if (const Hazard hazard = block->shadow.Touch(offset, bytes, access, &block->shared[offset]))
      [[unlikely]]
    return Refuse(status, Fault("in shared memory ", Describe(hazard, issue)));
  return &block->shared[offset];
}

[[gnu::always_inline]] inline char* FindGlobal(uint64_t address, int bytes, const Access& access,
                                               const Issue& issue, absl::Status& status) {
  GlobalMemory& global = issue.cluster.global;
  const GlobalMemory::Span span = global.Find(address, bytes);
  if (span.data == nullptr) [[unlikely]]
    return Refuse(status, Fault("is out of bounds, at ", global.Describe(address)));
  if (issue.cluster.launch.regions && !IsWithin(issue.cluster.last_region, address, bytes)) {
    status = EnterRegion(address, bytes, issue.cluster);
    if (!status.ok()) return nullptr;
  }
  if (issue.cluster.launch.overlaps && (*access.clock)[kEarlierLaunch] == 0) [[unlikely]]
    return Refuse(status, Fault("in global memory comes before any griddepcontrol.wait"));
  if (access.use == Use::kWrite) std::memset(span.is_written, 1, bytes);
  if (std::memcmp(span.is_written, kWritten, bytes) != 0) [[unlikely]]
    return Refuse(status, Fault("reads uninitialised memory, at ", global.Describe(address)));
  if (const Hazard hazard = issue.cluster.global_shadow.Touch(address, bytes, access, span.data))
      [[unlikely]] {
    return Refuse(status, Fault("in global memory, at ", global.Describe(address), ", ",
                                Describe(hazard, issue)));
  }
  return span.data;
}

[[gnu::always_inline]] inline char* Find(Location location, int bytes, const Access& access,
                                         const Issue& issue, absl::Status& status) {
  const auto [space, address] = location;
  const Launch& launch = issue.cluster.launch;
  if ((address & (bytes - 1)) != 0) [[unlikely]]
    return Refuse(status, Fault("is not aligned to its size"));
  if (IsShared(space)) return FindShared(location, bytes, access, issue, status);
  if (space == Space::kLocal) {
    if (!IsWithin(launch.entry->local, address, bytes))
      return Refuse(status, Fault("is out of bounds of its local memory"));
    return &issue.block.local[issue.ThreadOf(access.lane) * EndOf(launch.entry->local) + address];
  }
  if (space == Space::kParameter) {
    if (access.use != Use::kRead || !IsWithin(launch.entry->parameters, address, bytes))
      return Refuse(status, Fault("is not a read within a parameter"));
    return const_cast<char*>(&launch.arguments[address]);
  }
  return FindGlobal(address, bytes, access, issue, status);
}

template <int kBytes>
absl::Status LocateEach(const Address& address, Access access, Mask lanes, const Values* values,
                        const Issue& issue, Places& places) {
  Lanes addresses;
  Space space = address.space;
  absl::Status status;
  for (Mask rest = lanes; rest != 0; rest &= rest - 1) {
    const int lane = std::countr_zero(rest);
    const Location location = Resolve(address, issue, lane);
    space = location.space;
    addresses[lane] = location.address;
    access.lane = access.stamp.lane = lane;
    if (values != nullptr) access.value = (*values)[lane].data();
    places[lane] = Find(location, kBytes, access, issue, status);
    if (places[lane] == nullptr) [[unlikely]] {
      const char* const what = access.use == Use::kRead ? "load" : "store";
      return Blame(issue, lane, absl::StrCat(what, " of ", kBytes, " bytes"), status);
    }
    if (values != nullptr) std::memcpy(places[lane], access.value, kBytes);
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
  absl::Status status;
  char* const place = bytes == kWidestAccess ? Find(location, kWidestAccess, access, issue, status)
                                             : Find(location, bytes, access, issue, status);
  if (place == nullptr) return status;
  return place;
}

absl::StatusOr<char*> LocateRange(uint64_t address, uint64_t bytes, const Access& access,
                                  const Issue& issue) {
  char* first = nullptr;
  for (uint64_t done = 0; done < bytes;) {
    const int step = std::bit_floor(std::min<uint64_t>(bytes - done, kWidestAccess));
    TENON_ASSIGN_OR_RETURN(char* const place,
                           Locate({Space::kGlobal, address + done}, step, access, issue));
    if (done == 0) first = place;
    done += step;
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
