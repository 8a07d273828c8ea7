// NVIDIA's instructions in the loop IR, for kernels that spell out what each thread does.
//
// Such a kernel is one loop over threadIdx.x within one over blocks. The passes add no barrier
// inside that loop, so the kernel has its own.

#ifndef TENON_COMPILER_BACKENDS_CUDA_KERNELS_PTX_H_
#define TENON_COMPILER_BACKENDS_CUDA_KERNELS_PTX_H_

#include <cstdint>
#include <string>

#include "compiler/loop/stmt.h"

namespace tenon::backends::ptx {

using loop::Buffer;
using loop::Expr;
using loop::Exprs;
using loop::Stmt;

// A primitive whose name starts with one of these is PTX. In the text that follows, $0, $1, ... are
// its operands and $r is its result. A vector stands for a list in braces.
inline constexpr std::string_view kPure = "ptx ";
inline constexpr std::string_view kOrdered = "ptx! ";    // It keeps its place among accesses.
inline constexpr std::string_view kUpdating = "ptx!+ ";  // And its result is $0, changed in place.

// (load): the place of an element, as an integer.
inline constexpr char kAddress[] = "address";

// These describe the launch, and do nothing. (count): how many blocks must fit on a multiprocessor.
inline constexpr char kFitBlocks[] = "fit_blocks";
// (): the grid along x may be cut to the blocks that fit the GPU. They loop by BlockCount().
inline constexpr char kPersist[] = "persist";

// (): waits for the launch ahead of this one, and lets the next one start. Only a prefetch
// may touch global memory before it. A launch that lacks it starts with it.
inline constexpr char kAwaitPrevious[] = "await_previous";

Expr Pure(const std::string& text, DType result, Exprs operands);
Expr Ordered(const std::string& text, DType result, Exprs operands = {});
Expr Updated(const std::string& text, Exprs operands);
Stmt Run(const std::string& text, Exprs operands = {});

// `count` elements from `first` on, as one access.
inline Expr LoadRun(const Buffer& buffer, const Expr& first, int64_t count) {
  return Load(buffer, {Ramp(first, 1, count)});
}
inline Stmt StoreRun(const Buffer& buffer, const Expr& first, const Expr& vector) {
  return Store(buffer, {Ramp(first, 1, vector->dtype.lanes)}, vector);
}
// Sets each element of a buffer of one axis.
Stmt Fill(const Buffer& buffer, double value);

// A thread's buffer of one axis. It is registers, if every index becomes a constant.
Buffer Registers(std::string name, DType dtype, int64_t count);
Stmt AllocateAll(const std::vector<Buffer>& buffers, Stmt body);

inline Expr Word(const Expr& index) { return Cast(kUInt32, index); }
Expr SharedAddress(const Buffer& buffer, const Expr& index);
Expr GlobalAddress(const Expr& load);
// The same shared place in another block of the cluster.
Expr InBlock(const Expr& address, const Expr& rank);
Expr BlockCount();

// The number of a thread's warp, in a form that ptxas knows to be the same in all its lanes.
Expr WarpOf(const Expr& thread);
// True in one lane of a warp, all of whose lanes must ask.
Expr IsElected();
Stmt SyncWarp();

// 2 to the power of a float32, with denormal results as 0.
Expr Exp2(const Expr& power);
// Two float32s, rounded to a 16-bit `dtype`, as a uint32 with the first in its low bits.
Expr Pack(DType dtype, const Expr& first, const Expr& second);

}  // namespace tenon::backends::ptx

#endif  // TENON_COMPILER_BACKENDS_CUDA_KERNELS_PTX_H_
