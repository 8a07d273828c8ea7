// Tells ThreadSanitizer how gRPC orders its threads. The library is prebuilt, so the sanitizer
// would take every completion for a race with the code that started the operation.
//
// These functions stand in front of the library's own. They err towards order: whatever came before
// any operation counts as before every later completion. A race that only gRPC's timing hides in
// one run may therefore go unreported.

#if __has_feature(thread_sanitizer)

#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

#include "absl/synchronization/mutex.h"
#include "grpc/grpc.h"

namespace {

char operations;  // Only its address matters.

// The library's function of the same name as the caller.
template <typename Function>
[[gnu::noinline]] Function* Original() {
  Dl_info caller;
  dladdr(__builtin_return_address(0), &caller);
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, caller.dli_sname));
}

grpc_event Completed(grpc_event event) {
  __tsan_acquire(&operations);
  return event;
}

}  // namespace

grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t count, void* tag,
                                      void* reserved) {
  static auto* const kOriginal = Original<decltype(grpc_call_start_batch)>();
  __tsan_release(&operations);
  return kOriginal(call, ops, count, tag, reserved);
}

void grpc_call_unref(grpc_call* call) {
  static auto* const kOriginal = Original<decltype(grpc_call_unref)>();
  __tsan_release(&operations);
  __tsan_acquire(&operations);  // The last owner destroys what the others used.
  kOriginal(call);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* queue, gpr_timespec deadline,
                                      void* reserved) {
  static auto* const kOriginal = Original<decltype(grpc_completion_queue_next)>();
  return Completed(kOriginal(queue, deadline, reserved));
}

grpc_event grpc_completion_queue_pluck(grpc_completion_queue* queue, void* tag,
                                       gpr_timespec deadline, void* reserved) {
  static auto* const kOriginal = Original<decltype(grpc_completion_queue_pluck)>();
  return Completed(kOriginal(queue, tag, deadline, reserved));
}

// A thread of gRPC's takes each callback from a queue, under one of these locks.
void absl::Mutex::lock() {
  static auto* const kOriginal = Original<void(Mutex*)>();
  kOriginal(this);
  __tsan_acquire(this);
  __tsan_acquire(&operations);
}

void absl::Mutex::unlock() {
  static auto* const kOriginal = Original<void(Mutex*)>();
  __tsan_release(this);
  kOriginal(this);
}

#endif
