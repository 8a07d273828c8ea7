#include "runner/devices/cpu/cpu_device.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstring>
#include <functional>
#include <utility>

#include "base/devices/kernel_abi.h"
#include "base/status.h"
#include "base/system/rounding.h"
#include "runner/devices/cpu/cpu_description.h"
#include "runner/devices/cpu/fma_chains.h"
#include "runner/devices/cpu/host_memory.h"
#include "runner/devices/cpu/shared_object.h"
#include "runner/devices/cpu/thread_pool.h"
#include "tenon/v1/target.pb.h"

namespace tenon::runner {
namespace {

constexpr int64_t kMaxThreads = 1024;

// Prefetchers stop at a page's end, so one thread's never pulls in another's scratch.
constexpr int64_t kScratchAlignment = 4096;
constexpr int64_t kMaxScratchBytes = int64_t{4} << 30;

// Brings each cache line in, with so many parts of the block advancing together.
void ReadEveryLine(const std::byte* start, int64_t bytes, int streams) {
  constexpr int64_t kLine = 64;
  constexpr int64_t kAhead = 4096;
  const int64_t part = bytes / streams;
  for (int64_t offset = 0; offset < part; offset += kLine) {
    for (int stream = 0; stream < streams; ++stream) {
      const std::byte* line = start + stream * part + offset;
      __builtin_prefetch(line + std::min(kAhead, part - offset), /*rw=*/0, /*locality=*/2);
      [[maybe_unused]] const std::byte first = *static_cast<const volatile std::byte*>(line);
    }
  }
}

// The runtime's side of KernelCall.
class KernelRuntime {
 public:
  int threads() const { return pool_->threads(); }
  ThreadPool& pool() { return *pool_; }

  absl::Status SetThreads(int threads) {
    if (threads == pool_->threads()) return absl::OkStatus();
    TENON_RETURN_IF_ERROR(AllocateScratch(scratch_stride_, threads));
    pool_ = std::make_unique<ThreadPool>(threads);
    return absl::OkStatus();
  }

  absl::Status ReserveScratch(int64_t bytes) {
    if (bytes <= scratch_stride_) return absl::OkStatus();
    return AllocateScratch(AlignUp(bytes, kScratchAlignment), threads());
  }

  absl::Status Run(KernelFunction function, void* const* buffers, int64_t launch) {
    launch_ = launch;
    KernelCall call{.buffers = buffers,
                    .parallel_for = ParallelFor,
                    .report_bad_index = ReportBadIndex,
                    .runtime = this,
                    .reserve_scratch = GrowScratch,
                    .threads = threads()};
    function(&call);
    return std::exchange(failure_, absl::OkStatus());
  }

  std::optional<BadIndex> TakeBadIndex() {
    if (!has_bad_index_.load(std::memory_order_relaxed)) return std::nullopt;
    has_bad_index_ = false;
    return bad_index_;
  }

 private:
  static void ParallelFor(KernelCall* call, KernelTask task, const void* closure, int64_t count) {
    const KernelRuntime& self = *static_cast<KernelRuntime*>(call->runtime);
    if (!self.failure_.ok()) return;
    std::byte* const scratch = self.scratch_.get();
    const int64_t stride = self.scratch_stride_;
    self.pool_->ParallelFor(count, [=](int64_t begin, int64_t end, int thread) {
      for (int64_t index = begin; index < end; ++index) {
        task(closure, index, scratch + thread * stride);
      }
    });
  }

  static void GrowScratch(KernelCall* call, int64_t bytes) {
    KernelRuntime& self = *static_cast<KernelRuntime*>(call->runtime);
    if (bytes >= 0 && bytes <= kMaxScratchBytes)
      return self.failure_.Update(self.ReserveScratch(bytes));
    self.failure_ = absl::ResourceExhaustedError("a kernel needs over 4 GiB for each thread");
  }

  static void ReportBadIndex(KernelCall* call, int64_t check, int64_t index, int64_t extent) {
    KernelRuntime& self = *static_cast<KernelRuntime*>(call->runtime);
    if (!self.has_bad_index_.exchange(true)) self.bad_index_ = {self.launch_, check, index, extent};
  }

  absl::Status AllocateScratch(int64_t stride, int threads) {
    if (stride == 0) return absl::OkStatus();
    // Blocks sized for the second-level cache fill it evenly only if physically contiguous.
    TENON_ASSIGN_OR_RETURN(scratch_,
                           AllocateHostMemory(std::max(stride * threads, kHugePageBytes)));
    scratch_stride_ = stride;
    return absl::OkStatus();
  }

  std::unique_ptr<ThreadPool> pool_ = std::make_unique<ThreadPool>(1);
  DeviceMemory scratch_;
  int64_t scratch_stride_ = 0;
  int64_t launch_ = 0;
  absl::Status failure_;  // Of the running launch.
  std::atomic<bool> has_bad_index_ = false;
  BadIndex bad_index_;
};

class CpuKernel final : public Kernel {
 public:
  CpuKernel(KernelFunction function, KernelRuntime& runtime)
      : function_(function), runtime_(runtime) {}

  absl::Status Launch(std::span<void* const> buffers, int64_t launch) override {
    return runtime_.Run(function_, buffers.data(), launch);
  }

 private:
  KernelFunction function_;
  KernelRuntime& runtime_;
};

class CpuLibrary final : public Library {
 public:
  CpuLibrary(std::unique_ptr<SharedObject> object, KernelRuntime& runtime)
      : object_(std::move(object)), runtime_(runtime) {}

  absl::StatusOr<std::unique_ptr<Kernel>> Find(const std::string& symbol,
                                               int64_t scratch_bytes) override {
    void* const address = object_->Find(symbol);
    if (address == nullptr) return InputError("the artifact's library has no kernel ", symbol);
    TENON_RETURN_IF_ERROR(runtime_.ReserveScratch(scratch_bytes));
    return std::make_unique<CpuKernel>(reinterpret_cast<KernelFunction>(address), runtime_);
  }

 private:
  std::unique_ptr<SharedObject> object_;
  KernelRuntime& runtime_;
};

class HostCpu final : public CpuDevice {
 public:
  const v1::Device& description() const override { return description_; }

  int threads() const override { return runtime_.threads(); }

  absl::Status SetThreads(int64_t threads) override {
    if (threads < 0 || threads > kMaxThreads) {
      return InputError("cannot run on ", threads, " threads; the limit is ", kMaxThreads);
    }
    return runtime_.SetThreads(static_cast<int>(threads == 0 ? description_.cores() : threads));
  }

  absl::StatusOr<DeviceMemory> Allocate(int64_t bytes) override {
    return AllocateHostMemory(bytes);
  }

  absl::StatusOr<DeviceMemory> Import(const MappedFile& file) override {
    if (file.bytes().empty()) return Allocate(0);
    auto* const start = reinterpret_cast<std::byte*>(const_cast<char*>(file.bytes().data()));
    return DeviceMemory(std::make_shared<MappedFile>(file), start);
  }

  absl::Status CopyToDevice(std::string_view from, std::byte* to) override {
    std::ranges::copy(from, reinterpret_cast<char*>(to));
    return absl::OkStatus();
  }

  absl::Status CopyToHost(const std::byte* from, std::span<char> to) override {
    std::copy_n(reinterpret_cast<const char*>(from), to.size(), to.data());
    return absl::OkStatus();
  }

  absl::Status CopyWithin(const std::byte* from, std::byte* to, int64_t bytes) override {
    constexpr int64_t kPiece = 64 << 10;
    if (bytes <= kPiece || (std::less<const std::byte*>()(from, to + bytes) &&
                            std::less<const std::byte*>()(to, from + bytes))) {
      std::memmove(to, from, bytes);
      return absl::OkStatus();
    }
    runtime_.pool().ParallelFor(
        DivideRoundingUp(bytes, kPiece), [&](int64_t begin, int64_t end, int) {
          for (int64_t start = begin * kPiece; start < end * kPiece; start += kPiece)
            std::memcpy(to + start, from + start, std::min(kPiece, bytes - start));
        });
    return absl::OkStatus();
  }

  absl::Status Zero(std::byte* start, int64_t bytes) override {
    std::memset(start, 0, bytes);
    return absl::OkStatus();
  }

  std::byte* Note(std::span<const int64_t> values) override {
    if (values.size() > note_.size()) return nullptr;
    std::ranges::copy(values, note_.begin());
    return reinterpret_cast<std::byte*>(note_.data());
  }

  absl::StatusOr<std::unique_ptr<Library>> Load(std::string_view code) override {
    TENON_ASSIGN_OR_RETURN(std::unique_ptr<SharedObject> object, SharedObject::Load(code));
    return std::make_unique<CpuLibrary>(std::move(object), runtime_);
  }

  absl::StatusOr<std::optional<BadIndex>> Synchronize() override { return runtime_.TakeBadIndex(); }

  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> work) override {
    const auto start = std::chrono::steady_clock::now();
    TENON_RETURN_IF_ERROR(work());
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  double MeasurePeakFlops() override {
    constexpr int kAttempts = 10;
    constexpr int64_t kSteps = 1'000'000;
    double best = 0;
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      std::atomic<double> flops = 0;
      const absl::StatusOr<double> seconds = Time([&] {
        runtime_.pool().ParallelFor(threads(), [&](int64_t begin, int64_t end, int) {
          flops += RunFmaChains(kSteps * (end - begin));
        });
        return absl::OkStatus();
      });
      best = std::max(best, flops / *seconds);
    }
    return best;
  }

  void Anticipate(std::span<const std::byte> weights) override {
    runtime_.pool().Anticipate(weights);
  }
  void Rest() override { runtime_.pool().Rest(); }

  double MeasureReadRate(int64_t bytes) override {
    constexpr int kAttempts = 8;
    const absl::StatusOr<DeviceMemory> block = Allocate(bytes);
    if (!block.ok()) return 0;
    std::memset(block->get(), 1, bytes);
    const int64_t share = bytes / threads();
    double best = 0;
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
      for (const int streams : {1, 2, 4}) {
        const absl::StatusOr<double> seconds = Time([&] {
          runtime_.pool().ParallelFor(threads(), [&](int64_t begin, int64_t end, int) {
            ReadEveryLine(block->get() + begin * share, (end - begin) * share, streams);
          });
          return absl::OkStatus();
        });
        best = std::max(best, static_cast<double>(bytes) / *seconds);
      }
    }
    return best;
  }

 private:
  const v1::Device description_ = DescribeCpu();
  KernelRuntime runtime_;
  alignas(kBufferAlignment) std::array<int64_t, 64> note_{};
};

}  // namespace

std::unique_ptr<CpuDevice> CpuDevice::Create() { return std::make_unique<HostCpu>(); }

}  // namespace tenon::runner
