#ifndef TENON_BASE_SYSTEM_PARALLEL_H_
#define TENON_BASE_SYSTEM_PARALLEL_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <future>
#include <vector>

#include "absl/functional/function_ref.h"

namespace tenon {

// Calls `work` for each index below `count`, on at most so many threads, of which the caller's is
// one. Indices start in order. If the system refuses a thread, the others do its share.
inline void ParallelFor(size_t count, size_t threads, absl::FunctionRef<void(size_t)> work) {
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    for (size_t i = next++; i < count; i = next++) work(i);
  };
  std::vector<std::future<void>> others;
  for (size_t i = 1; i < std::min(threads, count); ++i) others.push_back(std::async(take_turns));
  take_turns();
  for (std::future<void>& other : others) other.get();
}

}  // namespace tenon

#endif  // TENON_BASE_SYSTEM_PARALLEL_H_
