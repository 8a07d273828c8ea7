// A manifest, decoded. Fields mean what they do in artifact.proto and bytecode.proto.

#ifndef TENON_RUNNER_VM_EXECUTABLE_H_
#define TENON_RUNNER_VM_EXECUTABLE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/digest.h"
#include "base/tensor.h"
#include "runner/vm/signature.h"

namespace tenon::runner {

using Register = uint32_t;

struct LoadConstant {
  Register result;
  uint32_t constant;
};

struct Allocate {
  Register result;
  TensorType type;
  uint32_t device;
};

struct View {
  Register result;
  Register source;
  uint64_t offset;
  TensorType type;
};

struct Launch {
  uint32_t kernel;
  std::vector<Register> arguments;
  std::vector<std::string> origins;
  std::vector<std::string> check_origins;
};

struct StoreSlot {
  uint32_t slot;
  Register source;
};

struct LoadSlot {
  Register result;
  uint32_t slot;
};

struct Release {
  Register source;
};

struct Return {
  std::vector<Register> results;
};

using Instruction =
    std::variant<LoadConstant, Allocate, View, Launch, StoreSlot, LoadSlot, Release, Return>;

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

struct KernelDeclaration {
  std::string symbol;
  uint32_t device = 0;
  std::vector<TensorType> parameters;
  uint32_t input_count = 0;
  uint64_t scratch_bytes = 0;
};

// The index of the device that holds inputs, outputs and constants.
inline constexpr uint32_t kHostDevice = 0;

struct Executable {
  // One for each device; none for a device with no kernel.
  std::vector<std::optional<BlobId>> libraries;
  Signature signature;
  std::vector<KernelDeclaration> kernels;
  std::vector<Constant> constants;
  uint32_t slot_count = 0;
  int64_t prepared_bytes = 0;
  Routine prepare;
  Routine main;
};

}  // namespace tenon::runner

#endif  // TENON_RUNNER_VM_EXECUTABLE_H_
