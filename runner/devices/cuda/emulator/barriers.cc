#include "runner/devices/cuda/emulator/barriers.h"

#include <algorithm>
#include <bit>

namespace tenon::runner::ptx {
namespace {

void CompleteClusterBarrier(Cluster& cluster) {
  for (const Block& block : cluster.blocks) {
    for (const Warp& warp : block.warps) {
      if ((warp.at_cluster | warp.exited) != warp.lanes) return;
    }
  }
  for (Block& block : cluster.blocks) {
    for (Warp& warp : block.warps) warp.past_cluster |= std::exchange(warp.at_cluster, 0);
  }
  cluster.barrier_complete = cluster.barrier_arrivals;
}

}  // namespace

void Release(const Issue& issue, Order order, Clock& clock) {
  Warp& warp = issue.warp;
  Timeline& timeline = issue.cluster.timeline;
  clock.Join(Releases(order) ? warp.clock : warp.fenced);
  if (Releases(order)) clock.Raise(warp.agent, warp.now);
  if (issue.cluster.blocks.size() > 1) {
    clock.Raise(timeline.Progress(warp.agent), warp.now);
    for (int other = 0; !Releases(order) && other < timeline.warp_count(); ++other) {
      const Agent progress = timeline.Progress(Timeline::OfWarp(other));
      clock.Raise(progress, warp.clock[progress]);
    }
  }
  warp.now = timeline.Tick();
  ++issue.cluster.events;
}

void Acquire(const Issue& issue, Order order, const Clock& clock) {
  (Acquires(order) ? issue.warp.clock : issue.warp.seen).Join(clock);
}

absl::Status ArriveAtBarrier(const Instruction& arrival, Issue& issue) {
  const auto id = static_cast<uint32_t>(issue[arrival.operands[0]][issue.first_lane()]);
  const auto count = static_cast<uint32_t>(issue[arrival.operands[1]][issue.first_lane()]);
  if (id >= issue.block.barriers.size()) return Fault("a block has no barrier ", id);
  const int threads = issue.cluster.block_threads;
  if (count % kWarpSize != 0 || count > issue.block.warps.size() * kWarpSize)
    return Fault("a barrier cannot wait for ", count, " of ", threads, " threads");
  const int expected = count == 0 ? threads : std::min<int>(count, threads);
  NamedBarrier& barrier = issue.block.barriers[id];
  if (barrier.arrived > 0 && barrier.expected != expected) {
    return Fault("barrier ", id, " is given a count of ", expected, " while it waits for ",
                 barrier.expected, " threads");
  }
  if (arrival.is_aligned && issue.active != issue.warp.lanes) {
    for (const NamedBarrier::Waiter& waiter : barrier.waiters) {
      if (waiter.warp == &issue.warp && waiter.arrival != &arrival)
        return Fault("only some lanes of a warp reach this barrier; others are at another");
    }
  }
  barrier.expected = expected;
  barrier.arrived += std::popcount(issue.active);
  if (arrival.operands[2] != kSink)
    ForEachLane(issue.active,
                [&](int lane) { barrier.true_votes += issue[arrival.operands[2]][lane] & 1; });
  Release(issue, Order::kRelease, barrier.clock);
  if (arrival.waits) barrier.waiters.push_back({&issue.warp, issue.active, &arrival});
  if (barrier.arrived < expected) return absl::OkStatus();
  if (barrier.arrived > expected)
    return Fault(barrier.arrived, " threads reach a barrier that waits for ", expected);

  for (const NamedBarrier::Waiter& waiter : barrier.waiters) {
    waiter.warp->clock.Join(barrier.clock);
    waiter.warp->past_barrier |= waiter.lanes;
    waiter.warp->votes = {barrier.true_votes, expected - barrier.true_votes};
  }
  barrier.waiters.clear();
  barrier.clock.Clear();
  barrier.arrived = barrier.true_votes = 0;
  return absl::OkStatus();
}

void AwaitBarrier(const Instruction& wait, Issue& issue) {
  issue.blocked = issue.active & ~issue.warp.past_barrier;
  issue.warp.past_barrier &= ~issue.active;
  for (size_t i = 0; i < wait.operands.size(); ++i) {
    ForEachLane(issue.active & ~issue.blocked,
                [&](int lane) { issue[wait.operands[i]][lane] = issue.warp.votes[i]; });
  }
}

absl::Status ArriveAtCluster(const Instruction& arrival, Issue& issue) {
  Warp& warp = issue.warp;
  if (((warp.at_cluster | warp.past_cluster) & issue.active) != 0)
    return Fault("a thread arrives at the cluster's barrier again, with no wait between");
  warp.at_cluster |= issue.active;
  Release(issue, arrival.order, issue.cluster.barrier_arrivals);
  CompleteClusterBarrier(issue.cluster);
  return absl::OkStatus();
}

absl::Status AwaitCluster(Issue& issue) {
  Warp& warp = issue.warp;
  if ((issue.active & ~(warp.at_cluster | warp.past_cluster)) != 0)
    return Fault("a thread waits at the cluster's barrier, and has not arrived at it");
  issue.blocked = issue.active & ~warp.past_cluster;
  warp.past_cluster &= ~issue.active;
  if (issue.blocked != issue.active) warp.clock.Join(issue.cluster.barrier_complete);
  return absl::OkStatus();
}

void SyncWarp(Issue& issue) {
  issue.warp.clock.Raise(issue.warp.agent, issue.warp.now);
  issue.warp.now = issue.cluster.timeline.Tick();
}

void Fence(Issue& issue) {
  Warp& warp = issue.warp;
  warp.clock.Join(warp.seen);
  warp.fenced = warp.clock;
  warp.fenced.Raise(warp.agent, warp.now);
  warp.now = issue.cluster.timeline.Tick();
}

void FenceProxy(Issue& issue) {
  Warp& warp = issue.warp;
  Timeline& timeline = issue.cluster.timeline;
  for (int other = timeline.warp_count() - 1; other >= 0; --other) {
    const Agent agent = Timeline::OfWarp(other);
    warp.clock.Raise(timeline.Fenced(agent), agent == warp.agent ? warp.now : warp.clock[agent]);
  }
  warp.now = timeline.Tick();
}

absl::Status Exit(Issue& issue) {
  Cluster& cluster = issue.cluster;
  issue.warp.exited |= issue.active;
  issue.block.live_threads -= std::popcount(issue.active);
  ++cluster.events;
  if (cluster.blocks.size() > 1) Release(issue, Order::kRelaxed, cluster.barrier_arrivals);
  CompleteClusterBarrier(cluster);
  if (issue.block.live_threads > 0 || Clock().Covers(issue.block.visits)) return absl::OkStatus();

  Clock known;
  for (const Warp& warp : issue.block.warps) {
    known.Join(warp.clock);
    known.Join(warp.seen);
  }
  if (known.Covers(issue.block.visits)) return absl::OkStatus();
  return Fault(
      "the block exits while another block or a bulk copy may still use its shared "
      "memory; a cluster barrier or a wait is missing");
}

}  // namespace tenon::runner::ptx
