// The state of the cluster that is running. A launch without clusters has one block in each.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_CLUSTER_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_CLUSTER_H_

#include <array>
#include <cstdint>
#include <deque>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "runner/devices/cuda/emulator/clocks.h"
#include "runner/devices/cuda/emulator/memory.h"
#include "runner/devices/cuda/emulator/program.h"
#include "runner/devices/cuda/emulator/shadow.h"
#include "runner/devices/traffic.h"

namespace tenon::runner::ptx {

inline constexpr int kWarpgroupWarps = 4;

// Some lanes of a warp, and the instruction that they run next.
struct Path {
  uint32_t next;
  Mask lanes;
};

// Asynchronous operations that are committed in groups, and complete in order.
class Groups {
 public:
  void Start(Time time) { latest_ = time; }
  void Commit() { ends_.push_back(latest_); }
  // The time up to which they are complete, once at most `spared` groups are not.
  Time Await(size_t spared) {
    if (ends_.size() <= spared) return complete_;
    complete_ = ends_[ends_.size() - spared - 1];
    ends_.erase(ends_.begin(), ends_.end() - spared);
    return complete_;
  }

  Time complete() const { return complete_; }
  bool is_busy() const { return latest_ != complete_; }

 private:
  Time latest_ = 0;
  Time complete_ = 0;
  std::vector<Time> ends_;
};

// One thread's cp.async.
struct Copies {
  struct Copy {
    uint64_t address;
    int bytes;
    uint64_t group;
  };
  std::vector<Copy> in_flight;
  uint64_t groups = 0;  // Those that are committed.
};

// One thread's bulk copies out of shared memory.
struct BulkStores {
  Agent reader;
  Agent writer;
  Groups reads;
  Groups writes;
};

// A warp's part in wgmma.
struct Products {
  Agent agent = 0;  // Its warpgroup's, from the first product on.
  Groups groups;
  bool is_fenced = false;
  const Instruction* waiting_at = nullptr;  // For the rest of its warpgroup.
  bool is_released = false;                 // Whether another warp has run that one for it.
  std::vector<Time> due;                    // For each register, the product that writes it.
};

struct Warp {
  int first_thread;
  Mask lanes;
  Agent agent;
  std::vector<Lanes> registers;

  std::vector<Path> ready;  // The earliest is last.
  std::vector<Path> blocked;
  Mask exited = 0;

  Time now = 0;  // Of its accesses, until it next releases them.
  Clock clock;   // Its entry for this warp is what the lanes know of each other.
  Clock fenced;  // What its last fence released, which a relaxed operation passes on.
  Clock seen;    // What its relaxed operations have read, which its next fence acquires.

  Mask past_barrier = 0;  // The lanes whose named barrier is complete.
  std::array<int, 2> votes{};
  Mask at_cluster = 0;    // Those that have arrived at the cluster's barrier.
  Mask past_cluster = 0;  // Those for which that is complete, and which have yet to wait.

  Products products;
};

struct NamedBarrier {
  struct Waiter {
    Warp* warp;
    Mask lanes;
    const Instruction* arrival;
  };
  int expected = 0;
  int arrived = 0;
  int true_votes = 0;
  Clock clock;
  std::vector<Waiter> waiters;
};

struct Mbarrier {
  Agent agent = 0;  // Of the copies that signal it.
  bool is_valid = false;
  int64_t expected = 0;
  int64_t pending = 0;
  int64_t pending_bytes = 0;
  uint64_t phase = 0;
  Clock arrivals;
  Clock complete;  // The arrivals of the phases that are complete.
};

struct Block {
  explicit Block(const Timeline& timeline) : shadow(timeline, /*starts_unwritten=*/true) {}

  uint32_t rank = 0;
  Sizes index{};
  std::vector<Warp> warps;
  int live_threads = 0;

  std::vector<char> shared;
  Shadow shadow;
  std::vector<char> local;  // Each thread's in turn.
  // What must happen before it exits: others' use of its shared memory, and copies out of that.
  Clock visits;

  std::array<NamedBarrier, 16> barriers;
  absl::flat_hash_map<uint32_t, Mbarrier> mbarriers;  // By their offsets.
  std::vector<Copies> copies;                         // Of each thread.
  absl::flat_hash_map<int, BulkStores> bulk_stores;   // By their threads.
};

// What the releases of one address have passed on.
struct Flag {
  Time latest = 0;
  Clock clock;
};

struct Cluster {
  const Launch& launch;
  GlobalMemory& global;
  Traffic* const traffic;  // May be null.
  const int block_threads;
  const std::vector<Variable> shared_variables;
  Timeline timeline;
  Shadow global_shadow{timeline, /*starts_unwritten=*/false};
  absl::flat_hash_map<const char*, Flag> flags;  // By the host's addresses.
  Variable last_region{};                        // Of the launch's, that of the latest access.
  std::deque<Block> blocks;

  Clock barrier_arrivals;
  Clock barrier_complete;

  uint64_t events = 0;     // A count of whatever could end another thread's wait.
  bool times_out = false;  // Whether a wait on an mbarrier gives up, as nothing else can run.
};

// The lanes of a warp that run an instruction.
struct Issue {
  Lanes& operator[](Register place) const { return warp.registers[place]; }
  int ThreadOf(int lane) const { return warp.first_thread + lane; }
  int first_lane() const { return std::countr_zero(active); }

  Cluster& cluster;
  Block& block;
  Warp& warp;
  Mask active;
  Mask blocked = 0;     // Set to the lanes that must try the instruction again later.
  bool yields = false;  // Set if the lanes may be spinning, so that others should run.
};

// A fault of the program that is running. The arguments are joined as by absl::StrCat.
template <typename... Parts>
absl::Status Fault(const Parts&... parts) {
  return absl::InternalError(absl::StrCat(parts...));
}

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_CLUSTER_H_
