#include <atomic>
#include <chrono>
#include <cstring>
#include <thread>
#include <vector>

#include "base/devices/kernel_abi.h"
#include "gmock/gmock.h"
#include "runner/devices/cpu/cpu_description.h"
#include "runner/devices/cpu/cpu_device.h"
#include "runner/devices/cpu/host_memory.h"
#include "runner/devices/cpu/thread_pool.h"
#include "tenon/v1/target.pb.h"

namespace tenon::runner {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

TEST(ThreadPool, RunsEachIndexOnceInLoopAfterLoop) {
  for (const int threads : {1, 2, 3, 7}) {
    ThreadPool pool(threads);
    for (int round = 0; round < 3000; ++round) {
      std::vector<int> visits(round % 100 == 99 ? 10'000 : round % 23);
      pool.ParallelFor(std::ssize(visits), [&](int64_t begin, int64_t end, int) {
        for (int64_t i = begin; i < end; ++i) ++visits[i];
      });
      ASSERT_THAT(visits, Each(1)) << threads << " threads, round " << round;
    }
  }
}

TEST(ThreadPool, WakesSleepersAndStartsEachThreadOnItsOwnShare) {
  ThreadPool pool(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  std::vector<int64_t> first(3, -1);
  std::atomic<int> arrived = 0;
  pool.ParallelFor(30, [&](int64_t begin, int64_t, int thread) {
    if (first[thread] >= 0) return;
    first[thread] = begin;
    ++arrived;
    while (arrived < 3) std::this_thread::yield();
  });
  EXPECT_THAT(first, ElementsAre(0, 10, 20));
}

TEST(ThreadPool, StealsFromAThreadThatIsStuck) {
  ThreadPool pool(2);
  std::atomic<int64_t> done = 0;
  pool.ParallelFor(10, [&](int64_t begin, int64_t end, int) {
    while (begin == 0 && done < 9) std::this_thread::yield();
    done += end - begin;
  });
  EXPECT_EQ(done, 10);
}

TEST(ThreadPool, NeedsNeitherAnticipatedMemoryNorRestedWorkersToLast) {
  ThreadPool pool(3);
  for (int round = 0; round < 200; ++round) {
    constexpr int64_t kBytes = 2 * kHugePageBytes;
    pool.Anticipate({AllocateHostMemory(kBytes).value().get(), kBytes});
    std::atomic<int64_t> done = 0;
    pool.ParallelFor(10, [&](int64_t begin, int64_t end, int) { done += end - begin; });
    ASSERT_EQ(done, 10);
    if (round % 2 == 0) pool.Rest();
  }
}

TEST(HostMemory, IsAlignedAndWritableAtEverySize) {
  for (const int64_t bytes : {0L, 1L, 100L, kHugePageBytes / 2, 2 * kHugePageBytes + 1}) {
    const DeviceMemory memory = AllocateHostMemory(bytes).value();
    ASSERT_NE(memory, nullptr);
    const int64_t alignment = bytes >= kHugePageBytes / 2 ? kHugePageBytes : kBufferAlignment;
    EXPECT_EQ(reinterpret_cast<uintptr_t>(memory.get()) % alignment, 0) << bytes;
    std::memset(memory.get(), 1, bytes);
  }
}

TEST(HostMemory, ReportsExhaustion) {
  EXPECT_TRUE(absl::IsResourceExhausted(AllocateHostMemory(int64_t{1} << 60).status()));
}

TEST(CpuDescription, StatesTheFeaturesThatEveryCoreHas) {
  const v1::Device device = ParseCpuInfo("x86_64",
                                         "model name\t: Chip: Two\n"
                                         "flags\t\t: pni sse4_1 avx2 avx512f aes\n"
                                         "vmx flags\t: ept\n\n"
                                         "flags\t\t: pni sse4_1 avx2 aes\n");
  EXPECT_EQ(device.model(), "Chip: Two");
  EXPECT_THAT(device.features(), ElementsAre("sse3", "sse4.1", "avx2"));
}

TEST(CpuDescription, ReadsAArch64) {
  EXPECT_THAT(ParseCpuInfo("aarch64", "Features\t: fp asimd asimddp\n").features(),
              ElementsAre("neon", "dotprod"));
}

TEST(CpuDevice, TakesItsThreadCountAtRunTime) {
  const auto cpu = CpuDevice::Create();
  ASSERT_TRUE(cpu->SetThreads(3).ok());
  EXPECT_EQ(cpu->threads(), 3);
  ASSERT_TRUE(cpu->SetThreads(0).ok());
  EXPECT_EQ(cpu->threads(), cpu->description().cores());
  EXPECT_TRUE(absl::IsInvalidArgument(cpu->SetThreads(1'000'000)));
}

}  // namespace
}  // namespace tenon::runner
