#include "tests/aarch64/qemu_device.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <sstream>
#include <utility>
#include <vector>

#include "base/devices/kernel_abi.h"
#include "base/process/child_process.h"
#include "base/status.h"
#include "tenon/v1/target.pb.h"

namespace tenon::runner {
namespace {

constexpr int64_t kMemoryBytes = int64_t{64} << 20;

// What the program printed, if it succeeded.
absl::StatusOr<std::string> RunProgram(const std::string& program,
                                       std::vector<std::string> arguments) {
  TENON_ASSIGN_OR_RETURN(const auto child,
                         ChildProcess::Start({program, program, std::move(arguments)}));
  const ProcessExit exit = child->Wait().value_or(ProcessExit());
  if (exit.signal == 0 && exit.status == 0) return exit.log;
  return absl::AbortedError(absl::StrCat(program, " ", exit.ToString()));
}

class QemuDevice final : public Device {
 public:
  QemuDevice(QemuTools tools, std::string folder)
      : tools_(std::move(tools)), folder_(std::move(folder)) {
    description_.set_name("cpu");
    description_.set_kind("cpu");
    description_.set_architecture("aarch64");
    description_.set_model(tools_.has_dot_product ? "cortex-a76" : "cortex-a53");
    description_.add_features("neon");
    if (tools_.has_dot_product) description_.add_features("dotprod");
  }

  absl::Status BuildLauncher() const {
    // The system root has glibc alone, so GCC's start files and library are left out.
    const std::string libraries = tools_.system_root + "/usr/lib64";
    return RunProgram(tools_.clang,
                      {"--no-default-config", "--target=aarch64-linux-gnu", "-O1", "-fuse-ld=lld",
                       "--sysroot=" + tools_.system_root, "-nostdlib", libraries + "/Scrt1.o",
                       "tests/aarch64/launcher.c", "-L" + libraries, "-lc", "-o", launcher_path()})
        .status();
  }

  absl::Status MapMemory() {
    const Descriptor file(open(memory_path().c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    void* const start =
        ftruncate(file.number(), kMemoryBytes) == 0
            ? mmap(nullptr, kMemoryBytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.number(), 0)
            : MAP_FAILED;
    if (start == MAP_FAILED) return absl::ErrnoToStatus(errno, memory_path());
    memory_.reset(static_cast<std::byte*>(start), [](void* all) { munmap(all, kMemoryBytes); });
    return absl::OkStatus();
  }

  const v1::Device& description() const override { return description_; }

  absl::StatusOr<DeviceMemory> Allocate(int64_t bytes) override {
    const int64_t padded = (bytes / kBufferAlignment + 1) * kBufferAlignment;
    if (padded > kMemoryBytes - used_) return absl::ResourceExhaustedError("the device is full");
    std::byte* const start = memory_.get() + std::exchange(used_, used_ + padded);
    std::fill_n(start, padded, std::byte{0xff});
    return DeviceMemory(memory_, start);
  }

  absl::Status CopyToDevice(std::string_view from, std::byte* to) override {
    std::ranges::copy(from, reinterpret_cast<char*>(to));
    return absl::OkStatus();
  }

  absl::Status CopyToHost(const std::byte* from, std::span<char> to) override {
    std::copy_n(reinterpret_cast<const char*>(from), to.size(), to.data());
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Library>> Load(std::string_view code) override {
    std::string path = absl::StrCat(folder_, "/library", library_count_++, ".so");
    TENON_RETURN_IF_ERROR(WriteFile(path, code));
    return std::make_unique<QemuLibrary>(*this, std::move(path));
  }

  absl::StatusOr<std::optional<BadIndex>> Synchronize() override {
    return std::exchange(bad_index_, std::nullopt);
  }

  absl::StatusOr<double> Time(absl::FunctionRef<absl::Status()>) override {
    return Unsupported("an emulated processor has no meaningful time");
  }

 private:
  struct QemuKernel final : Kernel {
    QemuKernel(QemuDevice& device, std::vector<std::string> arguments)
        : device(device), arguments(std::move(arguments)) {}

    absl::Status Launch(std::span<void* const> buffers, int64_t launch) override {
      return device.Emulate(arguments, buffers, launch);
    }

    QemuDevice& device;
    std::vector<std::string> arguments;  // The launcher's, up to the memory file.
  };

  struct QemuLibrary final : Library {
    QemuLibrary(QemuDevice& device, std::string path) : device(device), path(std::move(path)) {}

    absl::StatusOr<std::unique_ptr<Kernel>> Find(const std::string& symbol,
                                                 int64_t scratch_bytes) override {
      return std::make_unique<QemuKernel>(device,
                                          std::vector{path, symbol, absl::StrCat(scratch_bytes)});
    }

    QemuDevice& device;
    std::string path;
  };

  std::string launcher_path() const { return folder_ + "/launcher"; }
  std::string memory_path() const { return folder_ + "/memory"; }

  absl::Status Emulate(const std::vector<std::string>& kernel, std::span<void* const> buffers,
                       int64_t launch) {
    std::vector<std::string> arguments = {"-cpu", description_.model(), "-L", tools_.system_root,
                                          launcher_path()};
    arguments.insert(arguments.end(), kernel.begin(), kernel.end());
    arguments.push_back(memory_path());
    for (void* const buffer : buffers) {
      arguments.push_back(absl::StrCat(static_cast<std::byte*>(buffer) - memory_.get()));
    }
    TENON_ASSIGN_OR_RETURN(const std::string report, RunProgram(tools_.qemu, std::move(arguments)));
    BadIndex bad{.launch = launch};
    if (std::istringstream(report) >> bad.check >> bad.index >> bad.extent && !bad_index_) {
      bad_index_ = bad;
    }
    return absl::OkStatus();
  }

  const QemuTools tools_;
  const std::string folder_;
  v1::Device description_;
  DeviceMemory memory_;
  int64_t used_ = 0;
  int library_count_ = 0;
  std::optional<BadIndex> bad_index_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Device>> CreateQemuDevice(const QemuTools& tools,
                                                         const std::string& folder) {
  auto device = std::make_unique<QemuDevice>(tools, folder);
  TENON_RETURN_IF_ERROR(device->BuildLauncher());
  TENON_RETURN_IF_ERROR(device->MapMemory());
  return device;
}

}  // namespace tenon::runner
