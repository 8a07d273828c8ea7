// Simulates how evenly an artifact's tasks would keep many threads busy. Its kernels are told that
// they have so many, and their tasks run one after another, each timed. Each parallel loop then
// lasts as long as its tasks would if every thread took the next as it became free. Neither the
// memory that threads share nor the cost of handing out a task is in that.
//
//   many_cores MODEL.tenon THREADS
//
// It prints the seconds of all the work of one call, and then those that the call would last.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <queue>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/devices/kernel_abi.h"
#include "base/formats/artifact_file.h"
#include "base/formats/manifest.h"
#include "base/status.h"
#include "runner/devices/cpu/cpu_device.h"
#include "runner/devices/cpu/shared_object.h"
#include "runner/vm/model.h"
#include "tenon/v1/artifact.pb.h"

namespace tenon::runner {
namespace {

// Runs kernels, and keeps the least time of each task over several calls of a model.
class Rehearsal {
 public:
  Rehearsal(int threads, DeviceMemory scratch) : threads_(threads), scratch_(std::move(scratch)) {}

  void Run(KernelFunction function, void* const* buffers) {
    KernelCall call{.buffers = buffers,
                    .parallel_for = ParallelFor,
                    .report_bad_index = [](KernelCall*, int64_t, int64_t, int64_t) {},
                    .runtime = this,
                    .reserve_scratch = [](KernelCall*, int64_t) {},
                    .threads = threads_};
    in_tasks_ = 0;
    const double all = Time([&] { function(&call); });
    Record({all - in_tasks_});
  }

  void StartCall() { next_ = 0; }
  void Forget() { loops_.clear(); }

  double Duration(int threads) const {
    double seconds = 0;
    for (const std::vector<double>& tasks : loops_) {
      std::priority_queue<double, std::vector<double>, std::greater<>> free_at;
      double end = 0;
      for (const double task : tasks) {
        double start = 0;
        if (std::cmp_equal(free_at.size(), threads)) {
          start = free_at.top();
          free_at.pop();
        }
        free_at.push(start + task);
        end = std::max(end, start + task);
      }
      seconds += end;
    }
    return seconds;
  }

 private:
  static double Time(absl::FunctionRef<void()> work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  static void ParallelFor(KernelCall* call, KernelTask task, const void* closure, int64_t count) {
    Rehearsal& self = *static_cast<Rehearsal*>(call->runtime);
    self.in_tasks_ += Time([&] {
      std::vector<double> tasks;
      for (int64_t index = 0; index < count; ++index)
        tasks.push_back(Time([&] { task(closure, index, self.scratch_.get()); }));
      self.Record(tasks);
    });
  }

  void Record(const std::vector<double>& tasks) {
    if (next_ == loops_.size()) loops_.push_back(tasks);
    std::vector<double>& least = loops_[next_++];
    std::ranges::transform(least, tasks, least.begin(), std::ranges::min);
  }

  int threads_;
  DeviceMemory scratch_;
  std::vector<std::vector<double>> loops_;  // What a kernel does outside its tasks counts as one.
  size_t next_ = 0;
  double in_tasks_ = 0;
};

class RehearsedKernel final : public Kernel {
 public:
  RehearsedKernel(void* address, Rehearsal& rehearsal) : address_(address), rehearsal_(rehearsal) {}

  absl::Status Launch(std::span<void* const> buffers, int64_t /*launch*/) override {
    rehearsal_.Run(reinterpret_cast<KernelFunction>(address_), buffers.data());
    return absl::OkStatus();
  }

 private:
  void* address_;
  Rehearsal& rehearsal_;
};

class RehearsedLibrary final : public Library {
 public:
  RehearsedLibrary(std::unique_ptr<SharedObject> object, Rehearsal& rehearsal)
      : object_(std::move(object)), rehearsal_(rehearsal) {}

  absl::StatusOr<std::unique_ptr<Kernel>> Find(const std::string& symbol,
                                               int64_t /*scratch_bytes*/) override {
    return std::make_unique<RehearsedKernel>(object_->Find(symbol), rehearsal_);
  }

 private:
  std::unique_ptr<SharedObject> object_;
  Rehearsal& rehearsal_;
};

// The processor, but for who runs its kernels.
class RehearsedCpu final : public Device {
 public:
  RehearsedCpu(Device& cpu, Rehearsal& rehearsal) : cpu_(cpu), rehearsal_(rehearsal) {}

  const v1::Device& description() const override { return cpu_.description(); }
  absl::StatusOr<DeviceMemory> Allocate(int64_t bytes) override { return cpu_.Allocate(bytes); }
  absl::Status CopyToDevice(std::string_view from, std::byte* to) override {
    return cpu_.CopyToDevice(from, to);
  }
  absl::Status CopyToHost(const std::byte* from, std::span<char> to) override {
    return cpu_.CopyToHost(from, to);
  }
  absl::StatusOr<std::unique_ptr<Library>> Load(std::string_view code) override {
    TENON_ASSIGN_OR_RETURN(std::unique_ptr<SharedObject> object, SharedObject::Load(code));
    return std::make_unique<RehearsedLibrary>(std::move(object), rehearsal_);
  }
  absl::StatusOr<std::optional<BadIndex>> Synchronize() override { return std::nullopt; }
  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()> work) override {
    return cpu_.Time(work);
  }

 private:
  Device& cpu_;
  Rehearsal& rehearsal_;
};

absl::Status Simulate(const std::vector<std::string>& arguments) {
  constexpr int kCalls = 7;
  constexpr int64_t kScratchBytes = int64_t{1} << 30;  // Only what is touched costs memory.
  int threads = 0;
  if (arguments.size() != 2 || !absl::SimpleAtoi(arguments[1], &threads) || threads < 1)
    return InputError("usage: many_cores MODEL.tenon THREADS");
  const auto cpu = CpuDevice::Create();
  TENON_ASSIGN_OR_RETURN(DeviceMemory scratch, cpu->Allocate(kScratchBytes));
  Rehearsal rehearsal(threads, std::move(scratch));
  RehearsedCpu device(*cpu, rehearsal);
  TENON_ASSIGN_OR_RETURN(const ArtifactFile file, ArtifactFile::Open(arguments[0]));
  TENON_ASSIGN_OR_RETURN(const v1::Manifest manifest, ParseManifest(file.manifest()));
  TENON_ASSIGN_OR_RETURN(Model model, Model::Load(manifest, file, device));
  std::vector<Tensor> inputs;
  for (const Port& port : model.signature().inputs) {
    Tensor& input = inputs.emplace_back(port.type);
    for (int64_t i = 0; i < input.element_count(); ++i) input.SetDouble(i, 1);
  }
  rehearsal.Forget();  // The kernels that prepared the weights.
  for (int call = 0; call < kCalls; ++call) {
    rehearsal.StartCall();
    TENON_RETURN_IF_ERROR(model.Run(inputs).status());
  }
  absl::PrintF("%.6e %.6e\n", rehearsal.Duration(1), rehearsal.Duration(threads));
  return absl::OkStatus();
}

}  // namespace
}  // namespace tenon::runner

int main(int argc, char** argv) {
  const absl::Status status = tenon::runner::Simulate({argv + 1, argv + argc});
  if (!status.ok()) absl::FPrintF(stderr, "%s\n", status.message());
  return status.ok() ? 0 : 1;
}
