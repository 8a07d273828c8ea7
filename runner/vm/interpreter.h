// Executes bytecode on devices.

#ifndef TENON_RUNNER_VM_INTERPRETER_H_
#define TENON_RUNNER_VM_INTERPRETER_H_

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "base/blob_folder.h"
#include "runner/devices/device.h"
#include "runner/vm/executable.h"

namespace tenon::runner {

// A tensor's bytes on a device. The bytecode knows its type.
struct DeviceTensor {
  DeviceMemory memory;
};

// What a register or a slot holds.
using Value = std::variant<std::monostate, DeviceTensor>;

// How long one launch took. The pointers are into the executable.
struct LaunchTime {
  const KernelDeclaration* kernel = nullptr;
  const Launch* launch = nullptr;
  double seconds = 0;
};

// One loaded executable: its kernels, its prepared weights, and the memory that its calls reuse.
class Interpreter {
 public:
  // Loads the kernels and runs `prepare`. The executable must pass Verify, and `devices` has one
  // entry for each of its devices.
  static absl::StatusOr<std::unique_ptr<Interpreter>> Create(Executable executable,
                                                             BlobFolder blobs,
                                                             std::vector<Device*> devices);

  const Signature& signature() const { return executable_.signature; }
  Device& host() const { return *devices_[kHostDevice]; }

  // Runs `main` to its end, on arguments of the signature's types. Only the first call allocates.
  // If `profile` is not null, each launch is timed alone and appended to it.
  absl::Status Call(std::span<const Value> arguments, std::vector<LaunchTime>* profile = nullptr);

  // The results of the last call, valid until the next. Empty if it failed.
  std::span<const Value> results() const { return results_; }

  // The size of the weights, and of the memory that calls have needed.
  int64_t held_bytes() const { return held_bytes_; }

 private:
  Interpreter(Executable executable, BlobFolder blobs, std::vector<Device*> devices);

  absl::Status LoadKernels();
  absl::Status Prepare();
  absl::StatusOr<DeviceMemory> ReadConstant(const Constant& constant);
  // Memory that an earlier call allocated and nothing refers to now, or else new memory.
  absl::StatusOr<DeviceMemory> Recycle(uint32_t device, int64_t bytes);

  absl::Status Run(const Routine& routine, std::span<const Value> arguments);
  // Waits for the devices, and turns a bad index into an error.
  absl::Status Synchronize(const Routine& routine);

  absl::Status Execute(const LoadConstant& load);
  absl::Status Execute(const Allocate& allocate);
  absl::Status Execute(const View& view);
  absl::Status Execute(const Launch& launch);
  absl::Status Execute(const StoreSlot& store);
  absl::Status Execute(const LoadSlot& load);
  absl::Status Execute(const Release& release);
  absl::Status Execute(const Return& exit);

  const Executable executable_;
  const BlobFolder blobs_;
  const std::vector<Device*> devices_;
  std::vector<std::unique_ptr<Library>> libraries_;
  std::vector<std::unique_ptr<Kernel>> kernels_;

  // While preparing, memory lasts only as long as its registers. Afterwards it is kept for reuse.
  bool prepared_ = false;
  std::vector<Value> slots_;
  std::vector<Value> constants_;  // Those that `main` reads.
  std::map<std::pair<uint32_t, int64_t>, std::vector<DeviceMemory>> memory_by_device_and_size_;
  int64_t held_bytes_ = 0;

  // The state of the running routine. The vectors keep their capacity from call to call.
  int64_t position_ = 0;
  std::vector<Value> registers_;
  std::vector<void*> buffers_;
  std::vector<Value> results_;
  std::vector<LaunchTime>* profile_ = nullptr;
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_INTERPRETER_H_
