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

}  // namespace

void Shadow::Clear() {
  for (auto& [number, page] : pages_) page.shift = kUntouched;
  EndCluster();
}

// The memos can stay, since no later access has the time of one.
void Shadow::EndCluster() { links_.clear(); }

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
  const bool may_race =
      (write.tag == Tag::kStrong && tag == Tag::kStrong) || (write.tag == Tag::kPlain && repeats);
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
