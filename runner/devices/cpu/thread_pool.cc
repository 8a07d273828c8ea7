#include "runner/devices/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <utility>

#include "absl/base/optimization.h"
#include "absl/cleanup/cleanup.h"
#include "base/system/rounding.h"

namespace tenon::runner {
namespace {

using Clock = std::chrono::steady_clock;

// Long enough to bridge a serial kernel between two parallel ones; waking a thread takes tens of
// microseconds.
constexpr auto kSpinTime = std::chrono::milliseconds(1);

// A claim takes this fraction of what a share has left, so that short tasks do not each pay for
// an atomic operation and the last ones still balance.
constexpr uint32_t kClaimDivisor = 16;

// A small part of a core's own cache.
constexpr size_t kMostFetchedBytes = 256 << 10;

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");
#endif
}

// Polls for some microseconds. On failure it yields, in case the thread that it waits for needs
// this core.
template <typename Condition>
bool Spin(Condition condition) {
  for (int i = 0; i < 512; ++i) {
    if (condition()) return true;
    Pause();
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  // If the system refuses a thread, no destructor runs, and those that started must still end.
  absl::Cleanup stopper = [this] { Stop(); };
  for (int thread = 1; thread < threads; ++thread) {
    workers_.emplace_back([this, thread] { Work(thread); });
  }
  std::move(stopper).Cancel();
}

ThreadPool::~ThreadPool() { Stop(); }

void ThreadPool::Stop() {
  stopping_ = true;
  ++round_;
  round_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::ParallelFor(int64_t count, Body body) {
  if (count <= 0) return;
  if (count == 1 || workers_.empty()) {
    body(0, count, 0);
    return;
  }
  constexpr int64_t kLongestRound = std::numeric_limits<uint32_t>::max();
  for (int64_t first = 0; first < count; first += kLongestRound) {
    RunRound(first, std::min(count - first, kLongestRound), body);
  }
}

void ThreadPool::RunRound(int64_t first, int64_t count, const Body& body) {
  body_ = &body;
  first_ = first;
  anticipated_.store(next_anticipated_.data(), std::memory_order_relaxed);
  anticipated_bytes_.store(next_anticipated_.size(), std::memory_order_relaxed);
  resting_.store(false, std::memory_order_relaxed);
  unfinished_.store(count, std::memory_order_relaxed);
  const auto boundary = [&](int thread) {
    return static_cast<uint32_t>(DivideRoundingUp(count * thread, threads()));
  };
  // Last to first: a worker still leaving the round before then meets its own share first.
  for (int thread = threads() - 1; thread >= 0; --thread) {
    shares_[thread].unclaimed.store({boundary(thread), boundary(thread + 1)},
                                    std::memory_order_release);
  }
  ++round_;
  if (any_asleep_ && any_asleep_.exchange(false)) round_.notify_all();

  Drain(0);
  while (!Spin([this] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
  }
}

void ThreadPool::Drain(int thread) {
  int64_t finished = 0;
  for (int step = 0; step < threads(); ++step) {
    std::atomic<Range>& unclaimed = shares_[(thread + step) % threads()].unclaimed;
    Range range = unclaimed.load(std::memory_order_relaxed);
    while (range.begin < range.end) {
      const uint32_t size = std::max(1U, (range.end - range.begin) / kClaimDivisor);
      const bool own = step == 0;
      const uint32_t cut = own ? range.begin + size : range.end - size;
      const Range front{range.begin, cut};
      const Range back{cut, range.end};
      if (!unclaimed.compare_exchange_weak(range, own ? back : front, std::memory_order_acquire)) {
        continue;
      }
      const Range claim = own ? front : back;
      (*body_)(first_ + claim.begin, first_ + claim.end, thread);
      finished += size;
      range = unclaimed.load(std::memory_order_relaxed);
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::Work(int thread) {
  Fetch fetch;
  for (uint32_t round = AwaitRound(0); !stopping_; round = AwaitRound(round)) {
    Drain(thread);
    FetchAnticipated(thread, round, fetch);
  }
}

void ThreadPool::FetchAnticipated(int thread, uint32_t seen, Fetch& fetch) const {
  const std::byte* const memory = anticipated_.load(std::memory_order_relaxed);
  if (memory != fetch.memory) fetch = {memory};
  const size_t share = anticipated_bytes_.load(std::memory_order_relaxed) / threads();
  for (; fetch.done < std::min(share, kMostFetchedBytes); fetch.done += ABSL_CACHELINE_SIZE) {
    if (round_.load(std::memory_order_relaxed) != seen) return;
    __builtin_prefetch(memory + thread * share + fetch.done, /*rw=*/0, /*locality=*/2);
  }
}

uint32_t ThreadPool::AwaitRound(uint32_t seen) {
  const auto started = [&] { return round_.load(std::memory_order_acquire) != seen; };
  const Clock::time_point bedtime = Clock::now() + kSpinTime;
  while (!Spin(started)) {
    if (!resting_.load(std::memory_order_relaxed) && Clock::now() < bedtime) continue;
    any_asleep_ = true;
    round_.wait(seen);
  }
  return round_;
}

}  // namespace tenon::runner
