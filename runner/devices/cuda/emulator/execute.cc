#include "runner/devices/cuda/emulator/execute.h"

#include "runner/devices/cuda/emulator/accesses.h"
#include "runner/devices/cuda/emulator/barriers.h"
#include "runner/devices/cuda/emulator/bulk_copies.h"
#include "runner/devices/cuda/emulator/mbarriers.h"
#include "runner/devices/cuda/emulator/warpgroups.h"

namespace tenon::runner::ptx {

absl::Status Execute(const Instruction& instruction, Issue& issue) {
  using Kind = Instruction::Kind;
  switch (instruction.kind) {
    case Kind::kLoad:
      return Load(instruction, issue);
    case Kind::kStore:
      return Store(instruction, issue);
    case Kind::kLoadMatrices:
      return LoadMatrices(instruction, issue);
    case Kind::kStoreMatrices:
      return StoreMatrices(instruction, issue);
    case Kind::kAtomic:
      return Update(instruction, issue);
    case Kind::kCopyAsync:
      return StartCopies(instruction, issue);
    case Kind::kCommitCopies:
      CommitCopies(issue);
      break;
    case Kind::kAwaitCopies:
      AwaitCopies(instruction, issue);
      break;
    case Kind::kArriveAfterCopies:
      return ArriveAfterCopies(instruction, issue);
    case Kind::kCopyBulk:
    case Kind::kCopyTensor:
      return StartBulkCopies(instruction, issue);
    case Kind::kCommitBulk:
      CommitBulkCopies(issue);
      break;
    case Kind::kAwaitBulkReads:
    case Kind::kAwaitBulk:
      AwaitBulkCopies(instruction, issue);
      break;
    case Kind::kInitMbarrier:
      return InitMbarrier(instruction, issue);
    case Kind::kInvalidateMbarrier:
      return InvalidateMbarrier(instruction, issue);
    case Kind::kArriveAtMbarrier:
      return ArriveAtMbarrier(instruction, issue);
    case Kind::kAwaitMbarrier:
      return AwaitMbarrier(instruction, issue);
    case Kind::kArriveAtBarrier:
      return ArriveAtBarrier(instruction, issue);
    case Kind::kAwaitBarrier:
      AwaitBarrier(instruction, issue);
      break;
    case Kind::kArriveAtCluster:
      return ArriveAtCluster(instruction, issue);
    case Kind::kAwaitCluster:
      return AwaitCluster(issue);
    case Kind::kSyncWarp:
      SyncWarp(issue);
      break;
    case Kind::kFence:
      Fence(issue);
      break;
    case Kind::kFenceProxy:
      FenceProxy(issue);
      break;
    case Kind::kAwaitLaunch:
      issue.warp.clock.Raise(kEarlierLaunch, 1);
      break;
    case Kind::kMultiplyAsync:
      return MultiplyAsync(instruction, issue);
    case Kind::kFenceProducts:
      issue.warp.products.is_fenced = true;
      break;
    case Kind::kCommitProducts:
      issue.warp.products.groups.Commit();
      break;
    case Kind::kAwaitProducts:
      AwaitProducts(instruction, issue);
      break;
    case Kind::kExit:
      return Exit(issue);
    case Kind::kTrap:
      return Fault("a thread traps");
    case Kind::kFailAssertion:
      return Fault("an assertion fails in thread ", issue.ThreadOf(issue.first_lane()));
    case Kind::kCompute:
    case Kind::kBranch:
      break;
  }
  return absl::OkStatus();
}

}  // namespace tenon::runner::ptx
