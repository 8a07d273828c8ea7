#include "runner/devices/cuda/emulator/accesses.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/status.h"
#include "runner/devices/cuda/emulator/barriers.h"
#include "runner/devices/cuda/emulator/places.h"

namespace tenon::runner::ptx {
namespace {

using Tag = Stamp::Tag;

constexpr int kMatrixRowBytes = 16;

template <typename T>
T Read(const char* place) {
  T value;
  std::memcpy(&value, place, sizeof(value));
  return value;
}

// Calls `use` with a value of the type of the access's elements.
template <typename Use>
void WithElementType(const Instruction& access, Use use) {
  if (access.bytes == 8) return use(uint64_t{});
  if (access.bytes == 4) return access.is_signed ? use(int32_t{}) : use(uint32_t{});
  if (access.bytes == 2) return access.is_signed ? use(int16_t{}) : use(uint16_t{});
  return access.is_signed ? use(int8_t{}) : use(uint8_t{});
}

absl::Status LocateElements(const Instruction& access, Use use, const Issue& issue,
                            Places& places) {
  return LocateLanes(access.address, access.bytes * access.count, use,
                     access.order == Order::kWeak ? Tag::kPlain : Tag::kStrong, issue.active, issue,
                     places);
}

// Of an access that is not weak: takes what its address's writes have released, and adds to that.
void Synchronize(const Instruction& access, Use use, const Places& places, const Issue& issue) {
  Cluster& cluster = issue.cluster;
  const bool releases =
      use != Use::kRead && (Releases(access.order) || issue.warp.fenced[issue.warp.agent] != 0);
  if (!releases && cluster.flags.empty()) return;
  ForEachLane(issue.active, [&](int lane) {
    if (!releases && !cluster.flags.contains(places[lane])) return;
    Flag& flag = cluster.flags[places[lane]];
    if (flag.latest < cluster.timeline.start()) {
      flag.clock.Clear();
      flag.clock.Raise(kEarlierClusters, flag.latest);
    }
    if (use != Use::kWrite) Acquire(issue, access.order, flag.clock);
    if (!releases) return;
    Release(issue, access.order, flag.clock);
    flag.latest = issue.warp.now;
  });
}

}  // namespace

absl::Status Load(const Instruction& load, Issue& issue) {
  Places places;
  TENON_RETURN_IF_ERROR(LocateElements(load, Use::kRead, issue, places));
  WithElementType(load, [&]<typename T>(T) {
    for (size_t i = 0; i < load.count; ++i) {
      Lanes& values = issue[load.operands[i]];
      ForEachLane(issue.active, [&](int lane) {
        values[lane] = static_cast<uint64_t>(Read<T>(places[lane] + i * sizeof(T)));
      });
    }
  });
  if (load.order != Order::kWeak) {
    Synchronize(load, Use::kRead, places, issue);
    issue.yields = true;
  }
  return absl::OkStatus();
}

absl::Status Store(const Instruction& store, Issue& issue) {
  Places places;
  TENON_RETURN_IF_ERROR(LocateElements(store, Use::kWrite, issue, places));
  WithElementType(store, [&]<typename T>(T) {
    for (size_t i = 0; i < store.count; ++i) {
      const Lanes& values = issue[store.operands[i]];
      ForEachLane(issue.active, [&](int lane) {
        std::memcpy(places[lane] + i * sizeof(T), &values[lane], sizeof(T));
      });
    }
  });
  if (store.order != Order::kWeak) Synchronize(store, Use::kWrite, places, issue);
  ++issue.cluster.events;
  return absl::OkStatus();
}

// Each eight lanes name the rows of one 8 by 8 matrix of 16-bit elements. Each four lanes hold one
// row of it, or one column if it is transposed.
absl::Status MoveMatrices(const Instruction& move, Issue& issue) {
  const bool loads = move.kind == Instruction::Kind::kLoadMatrices;
  Places rows;
  TENON_RETURN_IF_ERROR(LocateLanes(move.address, kMatrixRowBytes, loads ? Use::kRead : Use::kWrite,
                                    Tag::kPlain, kAllLanes >> (kWarpSize - 8 * move.count), issue,
                                    rows));
  for (size_t matrix = 0; matrix < move.count; ++matrix) {
    const auto element = [&](size_t lane, size_t which) {
      const size_t line = lane / 4;
      const size_t place = lane % 4 * 2 + which;
      return move.is_transposed ? rows[8 * matrix + place] + 2 * line
                                : rows[8 * matrix + line] + 2 * place;
    };
    Lanes& pairs = issue[move.operands[matrix]];
    for (size_t lane = 0; lane < kWarpSize; ++lane) {
      if (loads) {
        pairs[lane] = Read<uint16_t>(element(lane, 0)) | uint64_t{Read<uint16_t>(element(lane, 1))}
                                                             << 16;
        continue;
      }
      for (const int which : {0, 1}) {
        const auto half = static_cast<uint16_t>(pairs[lane] >> (16 * which));
        std::memcpy(element(lane, which), &half, sizeof(half));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status Update(const Instruction& atomic, Issue& issue) {
  Places places;
  TENON_RETURN_IF_ERROR(LocateElements(atomic, Use::kUpdate, issue, places));
  const Instruction step{.operands = {0, 1, 2, 3}};
  std::array<Lanes, 4> values{};  // The new value, the old one, and the operands.
  ForEachLane(issue.active, [&](int lane) {
    for (size_t i = 0; i < atomic.count; ++i) {
      char* const place = places[lane] + i * atomic.bytes;
      values[1][0] = 0;
      std::memcpy(values[1].data(), place, atomic.bytes);
      for (size_t source = 1; source < atomic.operands.size() / atomic.count; ++source)
        values[source + 1][0] = issue[atomic.operands[source * atomic.count + i]][lane];
      atomic.compute(step, values.data(), 1);
      if (std::memcmp(place, values[0].data(), atomic.bytes) == 0) {
        issue.yields = true;
      } else {
        ++issue.cluster.events;
      }
      std::memcpy(place, values[0].data(), atomic.bytes);
      issue[atomic.operands[i]][lane] = values[1][0];
    }
  });
  Synchronize(atomic, Use::kUpdate, places, issue);
  return absl::OkStatus();
}

// The bytes move at once. Nothing can tell, since nothing may touch them until they are awaited.
absl::Status StartCopies(const Instruction& copy, Issue& issue) {
  const Lanes& sizes = issue[copy.operands[0]];
  const auto size_of = [&](int lane) { return std::min<uint32_t>(sizes[lane], copy.bytes); };
  Mask reading = 0;
  ForEachLane(issue.active,
              [&](int lane) { reading |= static_cast<Mask>(size_of(lane) > 0) << lane; });
  Places from;
  Places to;
  TENON_RETURN_IF_ERROR(
      LocateLanes(copy.source, copy.bytes, Use::kRead, Tag::kPlain, reading, issue, from));
  TENON_RETURN_IF_ERROR(
      LocateLanes(copy.address, copy.bytes, Use::kWrite, Tag::kInFlight, issue.active, issue, to));
  ForEachLane(issue.active, [&](int lane) {
    std::memset(to[lane], 0, copy.bytes);
    if (size_of(lane) > 0) std::memcpy(to[lane], from[lane], size_of(lane));
    Copies& own = issue.block.copies[issue.ThreadOf(lane)];
    own.in_flight.emplace_back(to[lane] - issue.block.shared.data(), copy.bytes, own.groups);
  });
  return absl::OkStatus();
}

void CommitCopies(Issue& issue) {
  ForEachLane(issue.active, [&](int lane) { ++issue.block.copies[issue.ThreadOf(lane)].groups; });
}

void AwaitCopies(const Instruction& wait, Issue& issue) {
  ForEachLane(issue.active, [&](int lane) {
    Copies& own = issue.block.copies[issue.ThreadOf(lane)];
    const Stamp stamp = AccessBy(issue, lane, Use::kWrite, Tag::kCopied).stamp;
    std::erase_if(own.in_flight, [&](const Copies::Copy& copy) {
      if (copy.group + wait.target >= own.groups) return false;
      issue.block.shadow.Restamp(copy.offset, copy.bytes, stamp);
      return true;
    });
  });
}

}  // namespace tenon::runner::ptx
