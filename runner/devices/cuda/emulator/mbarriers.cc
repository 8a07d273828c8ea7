#include "runner/devices/cuda/emulator/mbarriers.h"

#include "base/status.h"
#include "runner/devices/cuda/emulator/barriers.h"

namespace tenon::runner::ptx {
namespace {

using Tag = Stamp::Tag;

constexpr int kMbarrierBytes = 8;
constexpr int64_t kMaxCount = (1 << 20) - 1;

template <typename Visitor>
absl::Status TryEachLane(const Issue& issue, Visitor visit) {
  for (Mask rest = issue.active; rest != 0; rest &= rest - 1)
    TENON_RETURN_IF_ERROR(visit(std::countr_zero(rest)));
  return absl::OkStatus();
}

absl::Status Count(Mbarrier& mbarrier, int64_t arrivals, int64_t bytes) {
  mbarrier.pending -= arrivals;
  mbarrier.pending_bytes += bytes;
  if (mbarrier.pending < 0)
    return Fault("an mbarrier has more arrivals than its count of ", mbarrier.expected);
  if (std::abs(mbarrier.pending_bytes) > kMaxCount)
    return Fault("an mbarrier cannot count ", mbarrier.pending_bytes, " bytes");
  if (mbarrier.pending == 0 && mbarrier.pending_bytes == 0) {
    ++mbarrier.phase;
    mbarrier.pending = mbarrier.expected;
    mbarrier.complete = mbarrier.arrivals;
  }
  return absl::OkStatus();
}

absl::StatusOr<Mbarrier*> Find(Location location, const Access& access, const Issue& issue) {
  if (!IsShared(location.space)) return Fault("is not in shared memory");
  TENON_ASSIGN_OR_RETURN(Block* const block, OwnerOf(location, issue));
  Mbarrier& mbarrier = block->mbarriers[OffsetInBlock(location.address)];
  if (!mbarrier.is_valid && access.use == Use::kRead)
    return Fault("is not initialised; a barrier may be missing");
  TENON_RETURN_IF_ERROR(Locate(location, kMbarrierBytes, access, issue).status());
  return &mbarrier;
}

}  // namespace

absl::StatusOr<Mbarrier*> FindMbarrier(Location location, const Issue& issue, int lane) {
  absl::StatusOr<Mbarrier*> found =
      Find(location, AccessBy(issue, lane, Use::kRead, Tag::kStrong), issue);
  if (found.ok()) return found;
  return Blame(issue, lane, "mbarrier", found.status());
}

absl::Status InitMbarrier(const Instruction& init, Issue& issue) {
  return TryEachLane(issue, [&](int lane) {
    const auto count = static_cast<uint32_t>(issue[init.operands[0]][lane]);
    if (count == 0 || count > kMaxCount) return Fault("an mbarrier cannot have a count of ", count);
    const absl::StatusOr<Mbarrier*> found =
        Find(Resolve(init.mbarrier, issue, lane), AccessBy(issue, lane, Use::kWrite, Tag::kPlain),
             issue);
    if (!found.ok()) return Blame(issue, lane, "mbarrier", found.status());
    const Agent agent = (*found)->agent != 0 ? (*found)->agent : issue.cluster.timeline.NewAgent();
    **found = {.agent = agent, .is_valid = true, .expected = count, .pending = count};
    return absl::OkStatus();
  });
}

absl::Status InvalidateMbarrier(const Instruction& inval, Issue& issue) {
  return TryEachLane(issue, [&](int lane) -> absl::Status {
    TENON_ASSIGN_OR_RETURN(Mbarrier* const mbarrier,
                           FindMbarrier(Resolve(inval.mbarrier, issue, lane), issue, lane));
    mbarrier->is_valid = false;
    return absl::OkStatus();
  });
}

absl::Status ArriveAtMbarrier(const Instruction& arrival, Issue& issue) {
  return TryEachLane(issue, [&](int lane) -> absl::Status {
    TENON_ASSIGN_OR_RETURN(Mbarrier* const mbarrier,
                           FindMbarrier(Resolve(arrival.mbarrier, issue, lane), issue, lane));
    const auto count = static_cast<uint32_t>(issue[arrival.operands[1]][lane]);
    const auto bytes = static_cast<uint32_t>(issue[arrival.operands[2]][lane]);
    issue[arrival.operands[0]][lane] = mbarrier->phase;
    Release(issue, arrival.order, mbarrier->arrivals);
    return Count(*mbarrier, count, bytes);
  });
}

absl::Status ArriveAfterCopies(const Instruction& arrival, Issue& issue) {
  return TryEachLane(issue, [&](int lane) -> absl::Status {
    TENON_ASSIGN_OR_RETURN(Mbarrier* const mbarrier,
                           FindMbarrier(Resolve(arrival.mbarrier, issue, lane), issue, lane));
    const Stamp stamp{issue.cluster.timeline.Tick(), mbarrier->agent, Tag::kCopied};
    std::vector<Copies::Copy>& copies = issue.block.copies[issue.ThreadOf(lane)].in_flight;
    for (const Copies::Copy& copy : copies)
      issue.block.shadow.Restamp(copy.address, copy.bytes, stamp);
    copies.clear();
    mbarrier->arrivals.Raise(stamp.agent, stamp.time);
    ++issue.cluster.events;
    return Count(*mbarrier, arrival.target, 0);
  });
}

absl::Status AwaitMbarrier(const Instruction& wait, Issue& issue) {
  const Mbarrier* mbarrier = nullptr;
  uint64_t address = 0;
  bool has_acquired = false;
  return TryEachLane(issue, [&](int lane) -> absl::Status {
    const Location location = Resolve(wait.mbarrier, issue, lane);
    if (mbarrier == nullptr || location.address != address) {
      TENON_ASSIGN_OR_RETURN(mbarrier, FindMbarrier(location, issue, lane));
      address = location.address;
      has_acquired = false;
    }
    // A state is its phase's number, and so has its parity.
    const bool is_complete = ((mbarrier->phase ^ issue[wait.operands[1]][lane]) & 1) != 0;
    if (!is_complete && !issue.cluster.times_out) {
      issue.blocked |= Mask{1} << lane;
      return absl::OkStatus();
    }
    issue[wait.operands[0]][lane] = is_complete ? 1 : 0;
    issue.yields |= !is_complete;
    if (is_complete && !std::exchange(has_acquired, true))
      Acquire(issue, wait.order, mbarrier->complete);
    return absl::OkStatus();
  });
}

absl::Status CompleteBytes(Mbarrier& mbarrier, int64_t bytes, Time time, const Issue& issue) {
  mbarrier.arrivals.Raise(mbarrier.agent, time);
  Release(issue, Order::kRelaxed, mbarrier.arrivals);
  return Count(mbarrier, 0, -bytes);
}

std::string DescribeWait(const Instruction& wait, const Issue& issue) {
  const int lane = issue.first_lane();
  const absl::StatusOr<Mbarrier*> found =
      FindMbarrier(Resolve(wait.mbarrier, issue, lane), issue, lane);
  if (!found.ok()) return std::string(found.status().message());
  const Mbarrier& mbarrier = **found;
  return absl::StrCat("thread ", issue.ThreadOf(lane), " waits for phase ", mbarrier.phase,
                      " of an mbarrier, which lacks ", mbarrier.pending, " of its ",
                      mbarrier.expected, " arrivals and ", mbarrier.pending_bytes, " bytes");
}

}  // namespace tenon::runner::ptx
