// A cluster runs in rounds. In each, every warp runs until its lanes have all exited or are
// blocked, and blocked lanes try their instruction again in the next. Where a warp's lanes part,
// those at the earliest instruction go first, and so meet the others again where their paths join.
//
// The checks go by happens-before, so they do not depend on this order of running.

#include "runner/devices/cuda/emulator/grid.h"

#include <algorithm>
#include <bit>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/system/rounding.h"
#include "runner/devices/cuda/emulator/cluster.h"
#include "runner/devices/cuda/emulator/execute.h"
#include "runner/devices/cuda/emulator/mbarriers.h"
#include "runner/devices/cuda/emulator/presets.h"
#include "runner/devices/cuda/emulator/warpgroups.h"

namespace tenon::runner::ptx {
namespace {

using Kind = Instruction::Kind;

// The rounds with no event that are taken for a deadlock. A loop may poll memory that often, or
// time out on an mbarrier, and still be on its way to something else.
constexpr int kMaxIdleRounds = 10'000;
constexpr int kMaxTimeouts = 16;

void AddPath(Path path, std::vector<Path>& paths) {
  const auto place =
      std::ranges::find_if(paths, [&](const Path& each) { return each.next <= path.next; });
  if (place != paths.end() && place->next == path.next) {
    place->lanes |= path.lanes;
  } else {
    paths.insert(place, path);
  }
}

Mask WhereGuardHolds(const Instruction& instruction, const Lanes* registers) {
  Mask holds = 0;
  for (int lane = 0; lane < kWarpSize; ++lane)
    holds |= static_cast<Mask>(registers[instruction.guard][lane] & 1) << lane;
  return instruction.guard_value ? holds : ~holds;
}

bool LacksMembers(const Instruction& instruction, const Warp& warp, Mask active) {
  if (!instruction.is_collective || active == warp.lanes) return false;
  Mask members = 0;
  ForEachLane(active, [&](int lane) { members |= warp.registers[instruction.members][lane]; });
  if (instruction.kind == Kind::kSyncWarp) members &= ~warp.exited;
  return (members & warp.lanes & ~active) != 0;
}

std::vector<Variable> SharedVariables(const Launch& launch) {
  std::vector<Variable> variables = launch.entry->shared;
  if (launch.dynamic_shared_bytes > 0)
    variables.push_back({launch.entry->dynamic_shared_start, launch.dynamic_shared_bytes});
  return variables;
}

int CountOf(const Sizes& sizes) { return static_cast<int>(sizes[0] * sizes[1] * sizes[2]); }

class Scheduler {
 public:
  Scheduler(const Launch& launch, GlobalMemory& global, Traffic* traffic)
      : entry_(*launch.entry),
        cluster_{.launch = launch,
                 .global = global,
                 .traffic = traffic,
                 .block_threads = CountOf(launch.block),
                 .shared_variables = SharedVariables(launch),
                 .timeline = Timeline(CountOf(launch.cluster) *
                                      DivideRoundingUp(CountOf(launch.block), kWarpSize))} {
    const int threads = cluster_.block_threads;
    int warps = 0;
    for (int rank = 0; rank < CountOf(launch.cluster); ++rank) {
      Block& block = cluster_.blocks.emplace_back(cluster_.timeline);
      block.rank = rank;
      block.shared.resize(EndOf(cluster_.shared_variables));
      block.local.resize(EndOf(entry_.local) * threads);
      block.copies.resize(threads);
      for (int first = 0; first < threads; first += kWarpSize) {
        block.warps.push_back({first, kAllLanes >> std::max(first + kWarpSize - threads, 0),
                               Timeline::OfWarp(warps++),
                               std::vector<Lanes>(entry_.register_count)});
        PresetForLaunch(launch, block, block.warps.back());
      }
    }
  }

  // The cluster whose first block has this index.
  absl::Status Run(const Sizes& first) {
    Start(first);
    for (int idle_rounds = 0, timeouts = 0; true;) {
      const uint64_t events = cluster_.events;
      has_run_ = false;
      bool is_live = false;
      for (Block& block : cluster_.blocks) {
        for (Warp& warp : block.warps) TENON_RETURN_IF_ERROR(RunWarp(block, warp));
        is_live |= block.live_threads > 0;
      }
      if (!is_live) return absl::OkStatus();
      if (cluster_.events != events) idle_rounds = timeouts = 0;
      cluster_.times_out = !has_run_;
      if (++idle_rounds > kMaxIdleRounds || (!has_run_ && ++timeouts > kMaxTimeouts))
        return Deadlock();
    }
  }

 private:
  void Start(const Sizes& first) {
    cluster_.timeline.StartCluster();
    cluster_.global_shadow.EndCluster();
    cluster_.barrier_arrivals.Clear();
    cluster_.times_out = false;
    for (Block& block : cluster_.blocks) {
      const Sizes within = IndexOf(block.rank, cluster_.launch.cluster);
      for (int axis = 0; axis < 3; ++axis) block.index[axis] = first[axis] + within[axis];
      block.live_threads = cluster_.block_threads;
      block.shadow.Clear();
      block.visits.Clear();
      block.mbarriers.clear();
      block.bulk_stores.clear();
      for (NamedBarrier& barrier : block.barriers) {
        if (barrier.arrived > 0) barrier = {};
      }
      for (Copies& copies : block.copies) copies.in_flight.clear();
      for (Warp& warp : block.warps) {
        PresetForBlock(cluster_.launch, block, warp);
        warp.ready = {{0, warp.lanes}};
        warp.exited = warp.at_cluster = warp.past_cluster = 0;
        warp.now = cluster_.timeline.start();
        for (Clock* clock : {&warp.clock, &warp.fenced, &warp.seen}) clock->Clear();
        warp.products = {};
      }
    }
  }

  absl::Status At(const Instruction& instruction, const Block& block, std::string_view what) const {
    const auto [file, line] = instruction.place;
    const std::string place = line != 0 && entry_.files.contains(file)
                                  ? absl::StrCat(entry_.files.at(file), ":", line, ": ")
                                  : "";
    return Fault(place, "line ", instruction.line, " of the PTX of ", entry_.name, ", in block (",
                 absl::StrJoin(block.index, ", "), "): ", what);
  }

  absl::Status RunWarp(Block& block, Warp& warp) {
    for (const Path& path : warp.blocked) AddPath(path, warp.ready);
    warp.blocked.clear();
    while (!warp.ready.empty()) {
      const Path path = warp.ready.back();
      warp.ready.pop_back();
      TENON_RETURN_IF_ERROR(RunPath(block, warp, path));
    }
    return absl::OkStatus();
  }

  // Until its lanes are all gone, or another path is as early.
  absl::Status RunPath(Block& block, Warp& warp, Path path) {
    Lanes* const registers = warp.registers.data();
    auto [next, lanes] = path;
    const auto block_at = [&](uint32_t place, Mask some) {
      if (some != 0) AddPath({place, some}, warp.blocked);
      lanes &= ~some;
    };
    while (lanes != 0 && (warp.ready.empty() || next < warp.ready.back().next)) {
      const Instruction& instruction = entry_.instructions[next++];
      const Mask active =
          instruction.is_guarded ? lanes & WhereGuardHolds(instruction, registers) : lanes;
      if (active == 0) continue;
      if (LacksMembers(instruction, warp, active)) {
        block_at(next - 1, active);
        continue;
      }
      if (warp.products.groups.is_busy() && !warp.products.is_released) {
        if (const absl::Status status = CheckUseOfSums(instruction, warp.products); !status.ok())
          return At(instruction, block, status.message());
      }
      if (instruction.kind == Kind::kCompute) {
        instruction.compute(instruction, registers, active);
      } else if (instruction.kind == Kind::kBranch && active == lanes) {
        next = instruction.target;
      } else if (instruction.kind == Kind::kBranch) {
        AddPath({instruction.target, active}, warp.ready);
        lanes &= ~active;
      } else {
        Issue issue{cluster_, block, warp, active};
        if (const absl::Status status = Execute(instruction, issue); !status.ok())
          return At(instruction, block, status.message());
        block_at(next - 1, issue.blocked);
        if (issue.blocked == active) continue;
        if (issue.yields) block_at(next, lanes);
        if (instruction.kind == Kind::kExit) lanes &= ~active;
      }
      has_run_ = true;
    }
    if (lanes != 0) AddPath({next, lanes}, warp.ready);
    return absl::OkStatus();
  }

  std::string DescribeBlocked(const Instruction& instruction, const Issue& issue) const {
    if (LacksMembers(instruction, issue.warp, issue.active)) {
      return absl::StrCat("only ", std::popcount(issue.active),
                          " lanes of a warp reach this instruction, which needs them all");
    }
    if (instruction.kind == Kind::kAwaitMbarrier) return DescribeWait(instruction, issue);
    if (instruction.kind == Kind::kAwaitCluster)
      return "only some of the cluster's threads reach this barrier";
    if (instruction.kind == Kind::kMultiplyAsync)
      return "only some warps of a warpgroup reach this wgmma";
    for (const NamedBarrier& barrier : issue.block.barriers) {
      for (const NamedBarrier::Waiter& waiter : barrier.waiters) {
        if (waiter.warp != &issue.warp || waiter.arrival + 1 != &instruction) continue;
        return absl::StrCat("only ", barrier.arrived, " of its ", barrier.expected,
                            " threads reach this barrier");
      }
    }
    return absl::StrCat("thread ", issue.ThreadOf(issue.first_lane()),
                        " polls memory that nothing changes");
  }

  // Names each instruction that lanes are blocked at, since any of them may be the cause.
  absl::Status Deadlock() {
    std::vector<uint32_t> places;
    std::vector<std::string> waits;
    for (Block& block : cluster_.blocks) {
      for (Warp& warp : block.warps) {
        for (const auto [place, lanes] : warp.blocked) {
          if (std::ranges::count(places, place) > 0) continue;
          places.push_back(place);
          const Instruction& instruction = entry_.instructions[place];
          const std::string what = DescribeBlocked(instruction, {cluster_, block, warp, lanes});
          waits.emplace_back(
              At(instruction, block, waits.empty() ? "a deadlock: " + what : what).message());
        }
      }
    }
    return Fault(absl::StrJoin(waits, "; "));
  }

  const Entry& entry_;
  Cluster cluster_;
  bool has_run_ = false;  // Whether any instruction has, in this round.
};

}  // namespace

absl::Status RunGrid(const Launch& launch, GlobalMemory& memory, Traffic* traffic) {
  Scheduler scheduler(launch, memory, traffic);
  const Sizes& grid = launch.grid;
  const Sizes& cluster = launch.cluster;
  for (uint32_t z = 0; z < grid[2]; z += cluster[2]) {
    for (uint32_t y = 0; y < grid[1]; y += cluster[1]) {
      for (uint32_t x = 0; x < grid[0]; x += cluster[0])
        TENON_RETURN_IF_ERROR(scheduler.Run({x, y, z}));
    }
  }
  return absl::OkStatus();
}

}  // namespace tenon::runner::ptx
