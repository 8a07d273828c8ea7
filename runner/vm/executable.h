// A manifest, decoded. Fields mean what they do in artifact.proto and bytecode.proto.

#ifndef TENON_RUNNER_VM_EXECUTABLE_H_
#define TENON_RUNNER_VM_EXECUTABLE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/blobs/digest.h"
#include "base/tensor.h"
#include "runner/vm/instruction.h"
#include "runner/vm/signature.h"

namespace tenon::runner {

struct Routine {
  std::string name;
  uint32_t parameter_count = 0;
  uint32_t register_count = 0;
  std::vector<Instruction> instructions;
};

struct Constant {
  TensorType type;
  std::variant<std::string, BlobId> storage;
};

struct DeviceDeclaration {
  std::string name;
  std::optional<BlobId> library;
};

struct KernelDeclaration {
  std::string symbol;
  uint32_t device = 0;
  std::vector<TensorType> parameters;
  uint32_t input_count = 0;
  uint64_t scratch_bytes = 0;
  double flops = 0;
  double saved_flops = 0;
  double bytes = 0;
  bool is_foreign = false;
};

// The index of the device that holds constants, shapes, sizes and offsets.
inline constexpr uint32_t kHostDevice = 0;

struct Executable {
  std::vector<DeviceDeclaration> devices;
  Signature signature;
  std::vector<KernelDeclaration> kernels;
  std::vector<Constant> constants;
  uint32_t slot_count = 0;
  int64_t prepared_bytes = 0;
  std::vector<Routine> routines;
  // Indices into `routines`.
  uint32_t prepare = 0;
  uint32_t main = 0;
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_EXECUTABLE_H_
