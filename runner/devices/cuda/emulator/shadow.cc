#include "runner/devices/cuda/emulator/shadow.h"

#include <algorithm>
#include <utility>

namespace tenon::runner::ptx {
namespace {

using Tag = Stamp::Tag;

// A kList has 24 bits for its index.
constexpr size_t kMaxLinks = 1 << 24;

// A list does not tell a warp's lanes apart, so that the cells of one warp's access share it.
Stamp OfAnyLane(Stamp stamp) {
  if (stamp.tag != Tag::kList) stamp.lane = Stamp::kAnyLane;
  return stamp;
}

// A stamp's lane is its top byte.
constexpr int kLaneShift = 56;
static_assert(std::bit_cast<uint64_t>(Stamp{.lane = 1}) == uint64_t{1} << kLaneShift);

// All that matters of a stamp to an access by this lane: of its own lane, whether that is the same.
uint64_t SeenFrom(uint64_t lane, const Stamp& stamp) {
  const auto bits = std::bit_cast<uint64_t>(stamp);
  if (stamp.tag == Tag::kList) return bits;
  return (bits << 8 >> 8) | static_cast<uint64_t>(bits >> kLaneShift == lane) << kLaneShift;
}

Stamp InLane(uint64_t lane, Stamp stamp) {
  return std::bit_cast<Stamp>((std::bit_cast<uint64_t>(stamp) << 8 >> 8) | lane << kLaneShift);
}

}  // namespace

void Shadow::Clear() {
  for (auto& [number, page] : pages_) page.shift = kUntouched;
  EndCluster();
}

// The memos can stay, since no later access has the time of one.
void Shadow::EndCluster() { links_.clear(); }

// Most of a warp's cells look alike to their lanes, so each takes the result of the one before.
Mask Shadow::TouchLanes(const Lanes& addresses, Mask lanes, int bytes, Access access) {
  const Stamp stamp = access.stamp;
  const bool reads = access.use == Use::kRead;
  uint64_t seen_write = UINT64_MAX;
  uint64_t seen_read = 0;
  Stamp result;
  bool is_result_own = false;
  uint64_t page_number = UINT64_MAX;
  Cell* cells = nullptr;
  int shift = 0;
  for (; lanes != 0; lanes &= lanes - 1) {
    const int lane = std::countr_zero(lanes);
    const uint64_t address = addresses[lane];
    if (address / kPageBytes != page_number) {
      Page& page = PageOf(address, bytes);
      page_number = address / kPageBytes;
      cells = page.cells.data();
      shift = page.shift;
    }
    const Stamp own = InLane(lane, stamp);
    Cell* cell = cells + (address % kPageBytes >> shift);
    for (const Cell* const end = cell + (bytes >> shift); cell != end; ++cell) {
      const uint64_t write = SeenFrom(lane, cell->write);
      const uint64_t read = SeenFrom(lane, cell->read);
      if (write != seen_write || read != seen_read) {
        access.stamp = own;
        access.lane = lane;
        if (TouchCell(*cell, access, /*repeats=*/false)) return lanes;
        seen_write = write;
        seen_read = read;
        result = cell->read;
        is_result_own = result == own;
      } else if (reads) {
        cell->read = is_result_own ? own : result;
      } else {
        *cell = {.write = own};
      }
    }
  }
  return 0;
}

void Shadow::Restamp(uint64_t address, int bytes, Stamp write) {
  Page& page = PageOf(address, bytes);
  Cell* const cells = &page.cells[address % kPageBytes >> page.shift];
  for (int i = 0; i < bytes >> page.shift; ++i) cells[i].write = write;
}

void Shadow::Refine(Page& page, int bytes) {
  const int shift = std::countr_zero(static_cast<unsigned>(bytes));
  if (page.shift == kUntouched) {
    page.cells.assign(kPageBytes >> shift, Cell());
  } else {
    page.cells.resize(kPageBytes >> shift);
    for (size_t i = page.cells.size() - 1; i > 0; --i)
      page.cells[i] = page.cells[i >> (page.shift - shift)];
  }
  page.shift = shift;
}

Hazard Shadow::TouchInFull(Cell& cell, const Access& access, bool repeats) {
  const Stamp write = cell.write;
  const Tag tag = access.stamp.tag;
  if (write.time == 0 && starts_unwritten_ && access.use != Use::kWrite)
    return {Hazard::Kind::kUnwritten};
  const bool may_race = write.tag == tag && (tag == Tag::kStrong || repeats);
  if (!may_race && !Precedes(write, access)) return {Hazard::Kind::kWrite, write};
  if (access.use != Use::kRead) {
    if (const Stamp read = RacingRead(cell.read, access); read.time != 0)
      return {Hazard::Kind::kRead, read};
    cell = {.write = access.stamp};
    return {};
  }
  if (tag == Tag::kStrong) return {};
  if ((tag == Tag::kProduct || tag == Tag::kBulk) && write.tag == Tag::kPlain &&
      write.time >= timeline_.start() &&
      write.time > (*access.clock)[timeline_.Fenced(write.agent)]) {
    return {Hazard::Kind::kProxy, write};
  }
  // Bytes that were copied as they are may have been swizzled beforehand.
  if (tag == Tag::kProduct && write.tag == Tag::kBulk && write.lane != 0 &&
      write.lane != access.swizzle) {
    return {Hazard::Kind::kSwizzle, write};
  }
  cell.read = Precedes(cell.read, access) ? access.stamp : AddRead(cell.read, access);
  return {};
}

Stamp Shadow::AddRead(Stamp reads, const Access& access) {
  // A write that races with this read will race with that one too.
  if (reads.time < timeline_.start()) return reads;
  Stamp own = access.stamp;
  if (reads.tag != Tag::kList && reads.agent == own.agent) {
    own.lane = Stamp::kSeveralLanes;
    return own;
  }
  reads = OfAnyLane(reads);
  own = OfAnyLane(own);
  Memo& memo = MemoOf(reads);
  if (memo.reads == reads && memo.access == own && memo.result.time != 0) return memo.result;

  memo = {reads, own, reads};
  if (Split(reads).read == own) return reads;
  Stamp rest = reads;
  while (rest.time != 0 &&
         (Precedes(Split(rest).read, access) || Split(rest).read.agent == own.agent))
    rest = Split(rest).rest;
  if (rest.time == 0 || links_.size() == kMaxLinks) return memo.result = own;
  const size_t index = links_.size();
  links_.push_back({own, rest});
  return memo.result = {std::max(own.time, rest.time), static_cast<Agent>(index >> 8), Tag::kList,
                        static_cast<uint8_t>(index)};
}

Stamp Shadow::RacingRead(Stamp reads, const Access& access) {
  if (Precedes(reads, access)) return {};
  if (reads.tag != Tag::kList || reads.time < timeline_.start()) return reads;
  const Memo sound{reads, OfAnyLane(access.stamp), {}};
  Memo& memo = MemoOf(reads);
  if (memo.reads == reads && memo.access == sound.access && memo.result.time == 0) return {};
  for (Stamp rest = reads; rest.time != 0; rest = Split(rest).rest) {
    if (!Precedes(Split(rest).read, access)) return Split(rest).read;
  }
  memo = sound;
  return {};
}

Shadow::Link Shadow::Split(Stamp reads) const {
  return reads.tag == Tag::kList ? links_[reads.agent << 8 | reads.lane] : Link{reads, {}};
}

Shadow::Memo& Shadow::MemoOf(Stamp reads) {
  return memos_[std::bit_cast<uint64_t>(reads) * 0x9e3779b97f4a7c15 >> 56];
}

}  // namespace tenon::runner::ptx
