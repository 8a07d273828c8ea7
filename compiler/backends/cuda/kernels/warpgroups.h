// What the kernels for sm_90a share. In each block one thread, the producer, has the copy engine
// fill rings of tiles. Warpgroups of four warps, the consumers, multiply those with wgmma.

#ifndef TENON_COMPILER_BACKENDS_CUDA_KERNELS_WARPGROUPS_H_
#define TENON_COMPILER_BACKENDS_CUDA_KERNELS_WARPGROUPS_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/backends/cuda/kernels/tensor_map.h"
#include "compiler/loop/stmt.h"

namespace tenon::backends {

inline constexpr int64_t kGroupWarps = 4;
inline constexpr int64_t kGroupRows = 64;  // Of one wgmma.
inline constexpr int64_t kWgmmaDepth = 16;

// Those of an H100 SXM. They choose tiles, and never a result.
inline constexpr int64_t kMultiprocessors = 132;
// The shared memory of one, and what it keeps of that for each block.
inline constexpr int64_t kMultiprocessorBytes = 228 << 10;
inline constexpr int64_t kReservedBytes = 1 << 10;

// Slots of shared memory. The producer and the consumers each count their turns from 0.
class Ring {
 public:
  // With `is_for_pair`, the producers of both blocks of a cluster write to each block's slots.
  Ring(const std::string& name, DType dtype, int64_t slots, int64_t slot_elements,
       bool is_for_pair = false);

  std::vector<loop::Buffer> buffers() const { return {tiles_, barriers_}; }
  loop::Stmt Initialize(int64_t consumer_warps) const;

  // The producer waits until the slot is free, and must then copy all of its bytes.
  loop::Stmt Reserve(const loop::Expr& turn) const;
  PanelTarget Target(const loop::Expr& turn, const loop::Expr& element) const;

  // A consumer warp waits until the slot is full, and releases it when its wgmmas are over.
  loop::Stmt Await(const loop::Expr& turn) const;
  loop::Stmt Release(const loop::Expr& turn, const loop::Expr& lane) const;

  // For wgmma: the operand that starts at an element of the slot, in panels of so many lines.
  loop::Expr Descriptor(const loop::Expr& turn, const loop::Expr& element, int64_t lines) const;

 private:
  loop::Expr Full(const loop::Expr& turn) const;
  loop::Expr Free(const loop::Expr& turn) const;

  int64_t slots_;
  int64_t slot_elements_;
  bool is_for_pair_;
  loop::Buffer tiles_;
  loop::Buffer barriers_;
};

// One instruction: 64 rows by `columns`, over a depth of 16. A thread has columns / 2 of the sums.
struct Wgmma {
  // `left` is a descriptor, or a vector of the four words that a thread holds. Unless `adds`, the
  // old sums count as 0.
  loop::Stmt operator()(const loop::Buffer& sums, const loop::Expr& first, const loop::Expr& left,
                        const loop::Expr& right, bool adds = true) const;

  // Before the first of a batch, and after the last.
  static loop::Stmt Fence();
  static loop::Stmt Commit();
  // Waits for all but the latest `spared` batches.
  static loop::Stmt Await(int spared);
  // Keeps the compiler from moving the uses of these registers past a fence or a wait.
  static loop::Stmt Pin(const loop::Buffer& registers);

  DType dtype;
  int64_t columns;
  bool right_runs_along_columns;  // Otherwise along the depth, as the left operand does.
};

// The blocks of a launch, and their parts in the work.
struct Crew {
  // `body` for each job of a block's cluster, with the count of its earlier ones.
  using Job = absl::FunctionRef<loop::Stmt(const loop::Expr& job, const loop::Expr& round)>;
  loop::Stmt ForEachJob(const loop::Expr& block, Job body) const;

  loop::Expr Rank(const loop::Expr& block) const { return FloorMod(block, cluster); }
  loop::Stmt SyncCluster() const;

  // The whole launch. `shared` has the buffers that are not in a ring. The producer runs
  // `prefetch`, if there is one, while the launch before may still be at work.
  loop::Stmt Launch(
      const std::vector<const Ring*>& rings, std::vector<loop::Buffer> shared,
      absl::FunctionRef<loop::Stmt(const loop::Expr& block)> produce,
      absl::FunctionRef<loop::Stmt(const loop::Expr& block, const loop::Expr& warp,
                                   const loop::Expr& lane)>
          consume,
      const std::function<loop::Stmt(const loop::Expr& block)>& prefetch = nullptr) const;

  int64_t jobs;
  int64_t groups;        // Of consumers.
  int64_t resident = 1;  // The blocks that fit on a multiprocessor.
  int64_t cluster = 1;   // The blocks that share each job.
  bool shares_rings = false;
  // Whether the consumers need more registers than an even share. A multiprocessor must then have
  // two groups.
  bool moves_registers = false;

 private:
  bool Persists() const;
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CUDA_KERNELS_WARPGROUPS_H_
