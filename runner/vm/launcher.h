#ifndef TENON_RUNNER_VM_LAUNCHER_H_
#define TENON_RUNNER_VM_LAUNCHER_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "base/blobs/blob_folder.h"
#include "runner/devices/device.h"
#include "runner/vm/executable.h"
#include "runner/vm/memory_spaces.h"
#include "runner/vm/value.h"

namespace tenon::runner {

// How long one launch instruction took in one call, however often it ran. The pointers are into the
// executable.
struct LaunchTime {
  // In seconds, from the start of the call.
  struct Span {
    double start;
    double seconds;
  };

  const KernelDeclaration* kernel = nullptr;
  const Launch* launch = nullptr;
  double seconds = 0;
  Traffic traffic;
  Device* processor = nullptr;
  int64_t runs = 0;
  int64_t input_bytes = 0;  // Of all its runs.
  std::vector<Span> spans;  // Of its runs, as long as the call has not had very many.
};

// Runs an executable's kernels, and keeps the promises that base/devices/kernel_abi.h makes to
// them.
class Launcher {
 public:
  using Arguments = std::span<const DeviceTensor* const>;

  // Both must outlive this.
  Launcher(const Executable& executable, MemorySpaces& spaces);

  // Loads the libraries, each once for each processor, and finds the kernels in them.
  absl::Status Load(const BlobSource& blobs);

  // An input error unless each argument has its parameter's device and type, and each that the
  // kernel writes may be written and overlaps no other.
  absl::Status Check(const Launch& launch, Arguments arguments) const;

  // Queues the kernel, on arguments that pass Check.
  absl::Status Run(const Launch& launch, Arguments arguments);

  // Waits for the processors. A bad index is kOutOfRange, and names its node.
  absl::Status Synchronize();

  // While this is on, a foreign kernel's outputs are filled with NaNs first, and it is an input
  // error if the kernel changes an input. That takes copies through the host.
  void set_guards(bool guards) { guards_ = guards; }

  // Between these, each launch is timed alone. The result has those that ran, in the program's
  // order.
  void StartProfile();
  std::vector<LaunchTime> EndProfile();

  int64_t library_bytes() const { return library_bytes_; }

 private:
  struct LoadedKernel {
    std::unique_ptr<Kernel> code;
    bool checks_bounds;
    TensorType extents_type;  // Of the buffer for its open extents, if it has any.
  };

  // What a launch was last told of its open extents, where its device took no note. It gets them
  // again only if they change.
  struct SentExtents {
    std::vector<int64_t> values;
    Value buffer;
  };

  absl::Status CheckArgument(const Launch& launch, Arguments arguments, size_t index) const;
  // Appends a buffer that lasts for this launch.
  absl::StatusOr<const DeviceTensor*> AddTemporary(SharedType type, uint32_t device);
  absl::Status AddExtents(const Launch& launch, Arguments arguments);
  absl::Status Start(const Launch& launch, Arguments arguments);
  absl::Status StartGuarded(const Launch& launch, Arguments arguments);

  const Executable& executable_;
  MemorySpaces& spaces_;
  std::vector<const Launch*> launches_;    // By number.
  std::vector<SentExtents> sent_extents_;  // Likewise.
  std::vector<std::unique_ptr<Library>> libraries_;
  std::vector<LoadedKernel> kernels_;
  int64_t library_bytes_ = 0;
  bool guards_ = false;

  std::vector<LaunchTime> profile_;  // By number. Empty unless profiling.
  std::chrono::steady_clock::time_point profile_start_;
  int64_t spare_spans_ = 0;

  // The state of one launch. The vectors keep their capacity.
  std::vector<void*> buffers_;
  std::vector<Value> temporaries_;
  std::vector<int64_t> extents_;
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_LAUNCHER_H_
