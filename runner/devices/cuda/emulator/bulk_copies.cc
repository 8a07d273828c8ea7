#include "runner/devices/cuda/emulator/bulk_copies.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "base/status.h"
#include "base/system/rounding.h"
#include "runner/devices/cuda/emulator/arithmetic.h"
#include "runner/devices/cuda/emulator/mbarriers.h"
#include "runner/devices/cuda/emulator/places.h"
#include "runner/devices/cuda/emulator/tensor_maps.h"

namespace tenon::runner::ptx {
namespace {

using Tag = Stamp::Tag;

constexpr int kChunkBytes = 16;
constexpr int kSectorBytes = 32;
constexpr int kBoxAlignment = 128;
constexpr uint32_t kMaxBytes = 1 << 18;

// One lane's.
class BulkCopy {
 public:
  BulkCopy(const Instruction& copy, const Issue& issue, int lane)
      : copy_(copy),
        issue_(issue),
        lane_(lane),
        loads_(IsShared(copy.address.space)),
        shared_(Resolve(loads_ ? copy.address : copy.source, issue, lane)),
        global_(Resolve(loads_ ? copy.source : copy.address, issue, lane)),
        time_(issue.cluster.timeline.Tick()) {}

  absl::Status Run() {
    absl::StatusOr<Box> box = copy_.kind == Instruction::Kind::kCopyTensor ? OfTensor() : OfBytes();
    TENON_RETURN_IF_ERROR(Blamed(box.status()));
    box_ = *std::move(box);
    bytes_.resize(box_.rows.size() * box_.row_bytes);
    CountTraffic();
    return loads_ ? Load() : Blamed(Store());
  }

 private:
  uint64_t Operand(size_t i) const { return issue_[copy_.operands[i]][lane_]; }

  absl::Status Blamed(const absl::Status& status) const {
    return Blame(issue_, lane_, "bulk copy", status);
  }

  Access AccessAs(Agent agent, Use use) const {
    Access access = AccessBy(issue_, lane_, use, Tag::kBulk);
    access.stamp = {time_, agent, Tag::kBulk, static_cast<uint8_t>(box_.swizzle)};
    return access;
  }

  absl::StatusOr<Box> OfBytes() const {
    const auto bytes = static_cast<uint32_t>(Operand(1));
    if (bytes % kChunkBytes != 0 || bytes > kMaxBytes)
      return Fault("cannot have ", bytes, " bytes");
    return Box{bytes, 0, {{global_.address, 0, bytes}}};
  }

  absl::StatusOr<Box> OfTensor() const {
    if (shared_.address % kBoxAlignment != 0)
      return Fault("is not aligned to 128 bytes in shared memory");
    cuda::TensorMap map;
    if (global_.address % alignof(cuda::TensorMap) != 0 ||
        (global_.space != Space::kParameter && global_.space != Space::kGlobal)) {
      return Fault("is given no generic address of a tensor map, aligned to 64 bytes");
    }
    for (size_t offset = 0; offset < sizeof(map); offset += kChunkBytes) {
      TENON_ASSIGN_OR_RETURN(const char* const chunk,
                             Locate({global_.space, global_.address + offset}, kChunkBytes,
                                    AccessBy(issue_, lane_, Use::kRead, Tag::kPlain), issue_));
      std::memcpy(&map.opaque[offset / sizeof(uint64_t)], chunk, kChunkBytes);
    }
    std::vector<int64_t> coordinates;
    std::vector<int64_t> offsets;
    for (size_t i = 1; i < copy_.operands.size(); ++i) {
      if (i <= copy_.count) {
        coordinates.push_back(static_cast<int32_t>(Operand(i)));
      } else {
        offsets.push_back(static_cast<uint16_t>(Operand(i)));
      }
    }
    if (!loads_ && std::ranges::min(coordinates) < 0)
      return Fault("stores at a negative coordinate");
    return FindBox(map, coordinates, offsets);
  }

  void CountTraffic() const {
    Traffic* const traffic = issue_.cluster.traffic;
    if (traffic == nullptr) return;
    int64_t bytes = 0;
    uint64_t previous_end = 0;
    for (const Box::Row& row : box_.rows) {
      if (row.bytes == 0) continue;
      const uint64_t first = row.address / kSectorBytes;
      const uint64_t end = (row.address + row.bytes - 1) / kSectorBytes + 1;
      traffic->transactions += end - first - (first + 1 == previous_end ? 1 : 0);
      previous_end = end;
      bytes += row.bytes;
    }
    traffic->least_transactions += DivideRoundingUp(bytes, kSectorBytes);
  }

  // These copy between `bytes_` and a memory, in the direction that the access says.

  absl::Status MoveGlobal(Access access) {
    for (size_t i = 0; i < box_.rows.size(); ++i) {
      const Box::Row& row = box_.rows[i];
      if (row.bytes == 0) continue;
      char* const own = &bytes_[i * box_.row_bytes + row.first_byte];
      if (access.use == Use::kWrite) access.value = own;
      TENON_ASSIGN_OR_RETURN(char* const place,
                             LocateRange(row.address, row.bytes, access, issue_));
      Move(place, own, row.bytes, access);
    }
    return absl::OkStatus();
  }

  absl::Status MoveShared(Location start, const Access& access) {
    for (uint32_t offset = 0; offset < bytes_.size(); offset += kChunkBytes) {
      const Location chunk{start.space, Swizzle(start.address + offset, box_.swizzle)};
      TENON_ASSIGN_OR_RETURN(char* const place, Locate(chunk, kChunkBytes, access, issue_));
      Move(place, &bytes_[offset], kChunkBytes, access);
    }
    return absl::OkStatus();
  }

  void Move(char* place, char* own, size_t bytes, const Access& access) const {
    if (access.use == Use::kUpdate) {
      const size_t step = BytesOf(box_.type);
      for (size_t offset = 0; offset < bytes; offset += step) {
        uint64_t operand = 0;
        std::memcpy(&operand, own + offset, step);
        Combine(combine_, {operand}, place + offset, step);
      }
      return;
    }
    if (access.use == Use::kRead) std::swap(place, own);
    std::memcpy(place, own, bytes);
  }

  absl::Status Load() {
    const Location signal = Resolve(copy_.mbarrier, issue_, lane_);
    if (!copy_.is_multicast && signal.address >> kRankShift != shared_.address >> kRankShift)
      return Blamed(Fault("signals an mbarrier of another block than the one that it writes to"));
    const uint32_t rank = shared_.address >> kRankShift;
    const uint32_t ranks = copy_.is_multicast ? static_cast<uint16_t>(Operand(0)) : 1U << rank % 32;
    for (uint32_t rest = ranks; rest != 0; rest &= rest - 1) {
      const auto there = [&](Location location) -> Location {
        return {location.space, OffsetInBlock(location.address) | std::countr_zero(rest)
                                                                      << kRankShift};
      };
      TENON_ASSIGN_OR_RETURN(Mbarrier* const mbarrier,
                             FindMbarrier({Space::kCluster, there(signal).address}, issue_, lane_));
      if (rest == ranks)
        TENON_RETURN_IF_ERROR(Blamed(MoveGlobal(AccessAs(mbarrier->agent, Use::kRead))));
      TENON_RETURN_IF_ERROR(
          Blamed(MoveShared(there(shared_), AccessAs(mbarrier->agent, Use::kWrite))));
      TENON_RETURN_IF_ERROR(CompleteBytes(*mbarrier, std::ssize(bytes_), time_, issue_));
    }
    return absl::OkStatus();
  }

  absl::Status Store() {
    BulkStores& stores = issue_.block.bulk_stores[issue_.ThreadOf(lane_)];
    if (stores.reader == 0) {
      stores.reader = issue_.cluster.timeline.NewAgent();
      stores.writer = issue_.cluster.timeline.NewAgent();
    }
    stores.reads.Start(time_);
    stores.writes.Start(time_);
    issue_.block.visits.Raise(stores.reader, time_);
    TENON_RETURN_IF_ERROR(MoveShared(shared_, AccessAs(stores.reader, Use::kRead)));
    if (copy_.reduction == nullptr) return MoveGlobal(AccessAs(stores.writer, Use::kWrite));
    Access update = AccessAs(stores.writer, Use::kUpdate);
    update.stamp.tag = Tag::kStrong;
    combine_ = FindOperation(absl::StrCat(copy_.reduction, ".", box_.type)).compute;
    if (combine_ == nullptr) return Fault("cannot combine elements of type ", box_.type);
    return MoveGlobal(update);
  }

  const Instruction& copy_;
  const Issue& issue_;
  const int lane_;
  const bool loads_;
  const Location shared_;
  const Location global_;  // Of the bytes, or of the tensor map.
  const Time time_;
  Box box_;
  Computation combine_ = nullptr;
  std::vector<char> bytes_;
};

template <typename Visitor>
void ForEachLaneThatStored(const Issue& issue, Visitor visit) {
  ForEachLane(issue.active, [&](int lane) {
    const auto found = issue.block.bulk_stores.find(issue.ThreadOf(lane));
    if (found != issue.block.bulk_stores.end()) visit(found->second);
  });
}

}  // namespace

absl::Status StartBulkCopies(const Instruction& copy, Issue& issue) {
  for (Mask rest = issue.active; rest != 0; rest &= rest - 1)
    TENON_RETURN_IF_ERROR(BulkCopy(copy, issue, std::countr_zero(rest)).Run());
  return absl::OkStatus();
}

void CommitBulkCopies(Issue& issue) {
  ForEachLaneThatStored(issue, [](BulkStores& stores) {
    stores.reads.Commit();
    stores.writes.Commit();
  });
}

void AwaitBulkCopies(const Instruction& wait, Issue& issue) {
  ForEachLaneThatStored(issue, [&](BulkStores& stores) {
    issue.warp.clock.Raise(stores.reader, stores.reads.Await(wait.target));
    if (wait.kind == Instruction::Kind::kAwaitBulk)
      issue.warp.clock.Raise(stores.writer, stores.writes.Await(wait.target));
  });
}

}  // namespace tenon::runner::ptx
