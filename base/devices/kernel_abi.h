// The calling convention between generated CPU kernels and the runtime. It depends on nothing.
// Stored artifacts rely on it: fields may be added at the end of a struct, and none may change.

#ifndef TENON_BASE_DEVICES_KERNEL_ABI_H_
#define TENON_BASE_DEVICES_KERNEL_ABI_H_

#include <cstdint>

namespace tenon {

inline constexpr uint32_t kKernelAbiVersion = 3;

// Every buffer and every scratch area starts at a multiple of this. No buffer that a kernel writes
// overlaps another of its buffers, and a kernel touches no byte outside them.
inline constexpr int64_t kBufferAlignment = 64;

extern "C" {

struct KernelCall;

// One iteration of a parallel loop. `scratch` is the running thread's own memory, of at least
// Kernel.scratch_bytes, and holds nothing from one task to the next.
using KernelTask = void (*)(const void* closure, int64_t index, void* scratch);

// What a kernel gets from the runtime for one launch.
struct KernelCall {
  // One pointer for each of Kernel.parameters.
  void* const* buffers;

  // Calls `task` once for each index in [0, count), on any threads, and returns when all have
  // ended. Tasks do not call it.
  void (*parallel_for)(KernelCall* call, KernelTask task, const void* closure, int64_t count);

  // Reports that `index`, which came from data, is outside an axis of this extent. `check` is a
  // position in Launch.check_origins. It may be called from several threads and many times; the
  // kernel goes on safely, and its outputs are then meaningless.
  void (*report_bad_index)(KernelCall* call, int64_t check, int64_t index, int64_t extent);

  // The runtime's own.
  void* runtime;

  // From version 2. Makes each thread's scratch at least this large, for the next `parallel_for`.
  // If it cannot, the launch fails, and that and any later `parallel_for` of it call nothing.
  void (*reserve_scratch)(KernelCall* call, int64_t bytes);

  // From version 3. How many threads `parallel_for` has. A kernel may cut its work by it, so long
  // as no bit of its result depends on that.
  int64_t threads;
};

// A kernel's symbol. Besides its KernelCall, a kernel may use memcpy, memset and libm.
using KernelFunction = void (*)(KernelCall* call);

}  // extern "C"

}  // namespace tenon

#endif  // TENON_BASE_DEVICES_KERNEL_ABI_H_
