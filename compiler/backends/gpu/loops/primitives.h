// What only a GPU can do: its axes, and the operations that PrimitiveCall names. Only the back
// ends of GPUs make those.

#ifndef TENON_COMPILER_BACKENDS_GPU_LOOPS_PRIMITIVES_H_
#define TENON_COMPILER_BACKENDS_GPU_LOOPS_PRIMITIVES_H_

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <set>
#include <string_view>

#include "compiler/loop/stmt.h"

namespace tenon::loop {

// The axes are numbered: blockIdx.x, .y and .z, and then threadIdx's.
inline constexpr int kFirstThreadAxis = 3;
inline constexpr int kGpuAxisCount = 6;
using GpuAxes = std::bitset<kGpuAxisCount>;
using GpuSizes = std::array<int64_t, kGpuAxisCount>;
inline constexpr GpuAxes kBlockAxes = 0b000111;
inline constexpr GpuAxes kThreadAxes = 0b111000;

inline constexpr int64_t kWarpLanes = 32;
// The widest access, and so the alignment of every buffer.
inline constexpr int64_t kVectorBytes = 16;

// The axis that a statement is bound to, if it is such a loop.
std::optional<int> GpuAxisOf(const Stmt& statement);
bool Binds(const Stmt& statement, GpuAxes axes);
bool HasLoopOver(const Stmt& statement, GpuAxes axes);
Stmt ForAxis(int axis, const Expr& extent, absl::FunctionRef<Stmt(const Expr&)> body);

// (): waits for all the threads of the block.
inline constexpr char kBarrier[] = "barrier";
// (x, y, z): likewise, for those of a cluster of that many blocks. Each then sees what the others
// stored before it.
inline constexpr char kClusterBarrier[] = "cluster_barrier";
// (to, from, bytes, condition): starts a copy, from one load's place in global memory to another's
// in shared memory. Where the condition is false it reads nothing, and writes zeros.
inline constexpr char kCopyAsync[] = "copy_async";
// (): makes a group of the thread's copies since the last.
inline constexpr char kCommitCopies[] = "commit_copies";
// (count): waits for all but that many of the thread's latest groups.
inline constexpr char kAwaitCopies[] = "await_copies";
// (value): a float32 rounded to TF32, as a uint32.
inline constexpr char kRoundToTf32[] = "round_to_tf32";

// (): the condition of a function's outermost branch, if it has two forms. It holds in the one for
// the target's architecture alone.
inline constexpr char kIsSpecialized[] = "is_specialized";

// All the lanes of a warp must reach these together.
// (value, mask): the value of the lane whose number differs in those bits.
inline constexpr char kShuffleXor[] = "shuffle_xor";
// (row, transposed): PTX's ldmatrix of four matrices, given a load of the start of the lane's row.
inline constexpr char kLoadMatrices[] = "load_matrices";
// (four words of A, two of B, four sums): PTX's mma for a tile of 16 by 8.
inline constexpr char kMmaFloat16[] = "mma_float16";
inline constexpr char kMmaBFloat16[] = "mma_bfloat16";
inline constexpr char kMmaTf32[] = "mma_tf32";
inline constexpr char kMmaInt8[] = "mma_int8";
inline constexpr char kMmaUInt8[] = "mma_uint8";  // Of uint8 by int8.

// A statement for an operation that gives nothing.
Stmt Perform(const char* name, Exprs arguments = {});
bool Performs(const Stmt& statement, std::string_view name);
inline bool IsBarrier(const Stmt& statement) {
  return Performs(statement, kBarrier) || Performs(statement, kClusterBarrier);
}

std::set<Buffer> AllocatedIn(const Stmt& statement);

// The buffers that a statement touches, other than those that it allocates.
struct Effects {
  static Effects Of(const Stmt& statement);

  std::set<Buffer> reads;
  std::set<Buffer> writes;
};

}  // namespace tenon::loop

#endif  // TENON_COMPILER_BACKENDS_GPU_LOOPS_PRIMITIVES_H_
