// The threads behind kernels' parallel loops.

#ifndef TENON_RUNNER_DEVICES_CPU_THREAD_POOL_H_
#define TENON_RUNNER_DEVICES_CPU_THREAD_POOL_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace tenon::runner {

// Each thread starts on its own contiguous share of a loop's indices, so that successive loops over
// the same data find it in the same core's cache, and then steals from the far ends of the other
// shares. The caller is thread 0. It never waits for a thread that has taken no work, so a sleeping
// or preempted worker costs only its help. Workers spin briefly after a loop, and then sleep.
class ThreadPool {
 public:
  // Runs the indices in [begin, end) on the thread with this number.
  using Body = absl::FunctionRef<void(int64_t begin, int64_t end, int thread)>;

  // `threads` counts the caller, and is at least 1.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

  // Covers each index in [0, count) once, and returns when all are done. One call at a time, and
  // none from `body`. Allocates nothing.
  void ParallelFor(int64_t count, Body body);

  // From the end of the next loop, idle workers fetch the start of their shares of this into their
  // caches. It is a hint, and the memory need not last.
  void Anticipate(std::span<const std::byte> memory) { next_anticipated_ = memory; }

  // The workers sleep at once, and leave their cores to others, until the next loop.
  void Rest() { resting_.store(true, std::memory_order_relaxed); }

 private:
  // Two cache lines, since processors fetch them in pairs.
  static constexpr size_t kSeparation = 128;

  struct alignas(8) Range {
    uint32_t begin = 0;
    uint32_t end = 0;
  };
  struct alignas(kSeparation) Share {
    std::atomic<Range> unclaimed;
  };

  struct Fetch {
    const std::byte* memory = nullptr;
    size_t done = 0;  // Bytes of the thread's share.
  };

  void Stop();
  void RunRound(int64_t first, int64_t count, const Body& body);
  // Claims and runs indices until no share has any left.
  void Drain(int thread);
  void Work(int thread);
  // Fetches on from where `fetch` had come to, until a round later than `seen` starts.
  void FetchAnticipated(int thread, uint32_t seen, Fetch& fetch) const;
  // Returns the number of a round later than `seen`.
  uint32_t AwaitRound(uint32_t seen);

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  std::span<const std::byte> next_anticipated_;

  // A thread reads `body_` and `first_` only while it holds a claim, which keeps the round open.
  alignas(kSeparation) std::atomic<uint32_t> round_ = 0;
  const Body* body_ = nullptr;
  int64_t first_ = 0;
  std::atomic<const std::byte*> anticipated_ = nullptr;
  std::atomic<size_t> anticipated_bytes_ = 0;
  std::atomic<bool> any_asleep_ = false;
  std::atomic<bool> resting_ = false;
  std::atomic<bool> stopping_ = false;

  alignas(kSeparation) std::atomic<int64_t> unfinished_ = 0;
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_DEVICES_CPU_THREAD_POOL_H_
