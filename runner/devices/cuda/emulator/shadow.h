// The race check. For each byte of a memory it keeps the last write and the reads since, and an
// access is sound if those that it conflicts with happen before it.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_SHADOW_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_SHADOW_H_

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "runner/devices/cuda/emulator/clocks.h"
#include "runner/devices/cuda/emulator/program.h"

namespace tenon::runner::ptx {

// The record of an access.
struct Stamp {
  enum class Tag : uint8_t {
    kPlain,
    kStrong,    // Atomic, volatile or with an order. These do not race with each other.
    kInFlight,  // By a cp.async that was not yet awaited.
    kCopied,    // By one that was.
    kProduct,   // By a wgmma.
    kBulk,      // By a bulk copy. `lane` is the span of its swizzle.
    kList       // Several reads. `agent` and `lane` are an index, and `time` is the latest's.
  };
  static constexpr uint8_t kSeveralLanes = 32;
  static constexpr uint8_t kAnyLane = 33;

  bool operator==(const Stamp& other) const {
    return std::bit_cast<uint64_t>(*this) == std::bit_cast<uint64_t>(other);
  }

  Time time = 0;
  Agent agent = 0;
  Tag tag = Tag::kPlain;
  uint8_t lane = 0;
};

enum class Use : uint8_t { kRead, kWrite, kUpdate };

struct Access {
  Use use;
  const Clock* clock;
  Stamp stamp;  // What it leaves.
  // The thread that asks for it, whose own earlier accesses happen before it.
  Agent warp;
  uint8_t lane;
  const char* value = nullptr;  // Of a store. Two that write the same do not race.
  uint8_t swizzle = 0;          // Of a wgmma, the span of its descriptor's.
};

struct Hazard {
  enum class Kind : uint8_t { kNone, kUnwritten, kWrite, kRead, kProxy, kSwizzle };

  explicit operator bool() const { return kind != Kind::kNone; }

  Kind kind = Kind::kNone;
  Stamp other;
};

class Shadow {
 public:
  // If `starts_unwritten`, a read must come after a write.
  Shadow(const Timeline& timeline, bool starts_unwritten)
      : timeline_(timeline), starts_unwritten_(starts_unwritten) {}

  // Forgets every access.
  void Clear();
  // Frees what only the cluster that has ended needs.
  void EndCluster();

  // Checks and records an access. `bytes` is a power of two up to 16, and divides `address`.
  // `data` is what the memory holds there.
  Hazard Touch(uint64_t address, int bytes, const Access& access, const char* data) {
    const bool repeats = access.value != nullptr && std::memcmp(access.value, data, bytes) == 0;
    Page& page = PageOf(address, bytes);
    Cell* cell = &page.cells[address % kPageBytes >> page.shift];
    // Neighbours mostly have the same past, and so the same future.
    Cell before = *cell;
    Hazard hazard = TouchCell(*cell, access, repeats);
    for (const Cell* last = cell + (bytes >> page.shift) - 1; cell != last && !hazard; ++cell) {
      if (cell[1] == before) {
        cell[1] = cell[0];
      } else {
        before = cell[1];
        hazard = TouchCell(cell[1], access, repeats);
      }
    }
    return hazard;
  }

  // Likewise for each of `lanes` in turn, up to the first that may have a hazard. Returns that one
  // and the rest. The access is a warp's own.
  Mask TouchLanes(const Lanes& addresses, Mask lanes, int bytes, Access access);

  // Replaces the last write, with no check.
  void Restamp(uint64_t address, int bytes, Stamp write);

 private:
  static constexpr uint64_t kPageBytes = 1024;
  static constexpr size_t kCacheSize = 256;

  struct Cell {
    bool operator==(const Cell&) const = default;

    Stamp write;
    Stamp read;
  };
  // A cell stands for as many bytes as the page's smallest access has had.
  struct Page {
    int shift = kUntouched;
    std::vector<Cell> cells;
  };
  static constexpr int kUntouched = 5;

  struct Link {
    Stamp read;
    Stamp rest;
  };
  // What an access made of a cell's reads, which its neighbours will ask again.
  struct Memo {
    Stamp reads;
    Stamp access;
    Stamp result;
  };

  Page& PageOf(uint64_t address, int bytes) {
    auto& [number, page] = recent_pages_[address / kPageBytes % kCacheSize];
    if (page == nullptr || number != address / kPageBytes) {
      number = address / kPageBytes;
      page = &pages_[number];
    }
    if (bytes >> page->shift == 0) Refine(*page, bytes);
    return *page;
  }
  static void Refine(Page& page, int bytes);

  // Whether it happens before the access. A list of this cluster's does not.
  bool Precedes(Stamp stamp, const Access& access) const {
    if (stamp.time < timeline_.start()) return stamp.time <= (*access.clock)[kEarlierClusters];
    if (stamp.tag == Stamp::Tag::kList || stamp.tag == Stamp::Tag::kInFlight) return false;
    return stamp.time <= (*access.clock)[stamp.agent] ||
           (stamp.agent == access.warp &&
            (stamp.lane == access.lane || stamp.lane == Stamp::kAnyLane));
  }

  Hazard TouchCell(Cell& cell, const Access& access, bool repeats) {
    if (access.use != Use::kRead || access.stamp.tag != Stamp::Tag::kPlain ||
        (cell.write.time == 0 ? starts_unwritten_ : !Precedes(cell.write, access))) {
      return TouchInFull(cell, access, repeats);
    }
    cell.read = Precedes(cell.read, access) ? access.stamp : AddRead(cell.read, access);
    return {};
  }
  Hazard TouchInFull(Cell& cell, const Access& access, bool repeats);
  Stamp AddRead(Stamp reads, const Access& access);
  // One that does not happen before the access, or else a stamp of time 0.
  Stamp RacingRead(Stamp reads, const Access& access);
  Link Split(Stamp reads) const;
  Memo& MemoOf(Stamp reads);

  const Timeline& timeline_;
  const bool starts_unwritten_;
  absl::node_hash_map<uint64_t, Page> pages_;
  std::array<std::pair<uint64_t, Page*>, kCacheSize> recent_pages_{};
  std::vector<Link> links_;
  std::array<Memo, kCacheSize> memos_{};
};

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_SHADOW_H_
