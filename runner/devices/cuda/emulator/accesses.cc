#include "runner/devices/cuda/emulator/accesses.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/status.h"
#include "runner/devices/cuda/emulator/arithmetic.h"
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

Tag TagOf(const Instruction& access) {
  return access.order == Order::kWeak ? Tag::kPlain : Tag::kStrong;
}

absl::Status LocateElements(const Instruction& access, Use use, const Issue& issue,
                            Places& places) {
  return LocateLanes(access.address, access.bytes * access.count, use, TagOf(access), issue.active,
                     issue, places);
}

// Each eight lanes name the rows of one 8 by 8 matrix of 16-bit elements.
Mask NamingLanes(const Instruction& move) { return kAllLanes >> (kWarpSize - 8 * move.count); }

// Each four lanes hold one row of a matrix, or one column if it is transposed. `visit` takes a
// register, the first bit of an element in it, and the element's place in memory: a row and a byte.
template <typename Visitor>
void ForEachElement(const Instruction& move, const Issue& issue, Visitor visit) {
  for (int matrix = 0; matrix < move.count; ++matrix) {
    Lanes& pairs = issue[move.operands[matrix]];
    for (int lane = 0; lane < kWarpSize; ++lane) {
      for (int which = 0; which < 2; ++which) {
        int row = lane / 4;
        int column = lane % 4 * 2 + which;
        if (move.is_transposed) std::swap(row, column);
        visit(pairs[lane], 16 * which, 8 * matrix + row, 2 * column);
      }
    }
  }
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
  Values values;
  WithElementType(store, [&]<typename T>(T) {
    for (size_t i = 0; i < store.count; ++i) {
      const Lanes& elements = issue[store.operands[i]];
      for (int lane = 0; lane < kWarpSize; ++lane)
        std::memcpy(&values[lane][i * sizeof(T)], &elements[lane], sizeof(T));
    }
  });
  Places places;
  TENON_RETURN_IF_ERROR(StoreLanes(store.address, store.bytes * store.count, TagOf(store),
                                   issue.active, values, issue, places));
  if (store.order != Order::kWeak) Synchronize(store, Use::kWrite, places, issue);
  ++issue.cluster.events;
  return absl::OkStatus();
}

absl::Status LoadMatrices(const Instruction& load, Issue& issue) {
  Places rows;
  TENON_RETURN_IF_ERROR(LocateLanes(load.address, kMatrixRowBytes, Use::kRead, Tag::kPlain,
                                    NamingLanes(load), issue, rows));
  ForEachElement(load, issue, [&](uint64_t& pair, int shift, int row, int byte) {
    pair = (shift == 0 ? 0 : pair) | uint64_t{Read<uint16_t>(rows[row] + byte)} << shift;
  });
  return absl::OkStatus();
}

absl::Status StoreMatrices(const Instruction& store, Issue& issue) {
  Values rows;
  ForEachElement(store, issue, [&](uint64_t pair, int shift, int row, int byte) {
    pair >>= shift;
    std::memcpy(&rows[row][byte], &pair, sizeof(uint16_t));
  });
  Places places;
  return StoreLanes(store.address, kMatrixRowBytes, Tag::kPlain, NamingLanes(store), rows, issue,
                    places);
}

absl::Status Update(const Instruction& atomic, Issue& issue) {
  Places places;
  TENON_RETURN_IF_ERROR(LocateElements(atomic, Use::kUpdate, issue, places));
  ForEachLane(issue.active, [&](int lane) {
    for (size_t i = 0; i < atomic.count; ++i) {
      char* const place = places[lane] + i * atomic.bytes;
      // The last operand is the second of a cas, whose count is 1.
      const uint64_t old = Combine(
          atomic.compute,
          {issue[atomic.operands[atomic.count + i]][lane], issue[atomic.operands.back()][lane]},
          place, atomic.bytes);
      issue[atomic.operands[i]][lane] = old;
      if (std::memcmp(place, &old, atomic.bytes) == 0) {
        issue.yields = true;
      } else {
        ++issue.cluster.events;
      }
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
              [&](int lane) { reading |= static_cast<Mask>(size_of(lane) == copy.bytes) << lane; });
  Places from;
  Places to;
  TENON_RETURN_IF_ERROR(
      LocateLanes(copy.source, copy.bytes, Use::kRead, Tag::kPlain, reading, issue, from));
  // The bytes after those that a lane takes may be out of bounds.
  for (Mask rest = issue.active & ~reading; rest != 0; rest &= rest - 1) {
    const int lane = std::countr_zero(rest);
    const absl::StatusOr<char*> part =
        LocateRange(Resolve(copy.source, issue, lane).address, size_of(lane),
                    AccessBy(issue, lane, Use::kRead, Tag::kPlain), issue);
    TENON_RETURN_IF_ERROR(Blame(issue, lane, "asynchronous copy", part.status()));
    from[lane] = *part;
  }
  TENON_RETURN_IF_ERROR(
      LocateLanes(copy.address, copy.bytes, Use::kWrite, Tag::kInFlight, issue.active, issue, to));
  ForEachLane(issue.active, [&](int lane) {
    std::memset(to[lane], 0, copy.bytes);
    if (size_of(lane) > 0) std::memcpy(to[lane], from[lane], size_of(lane));
    Copies& own = issue.block.copies[issue.ThreadOf(lane)];
    own.in_flight.emplace_back(Resolve(copy.address, issue, lane).address, copy.bytes, own.groups);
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
      issue.block.shadow.Restamp(copy.address, copy.bytes, stamp);
      return true;
    });
  });
}

}  // namespace tenon::runner::ptx
