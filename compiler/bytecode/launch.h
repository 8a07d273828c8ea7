// Writes the instructions that run one kernel.

#ifndef TENON_COMPILER_BYTECODE_LAUNCH_H_
#define TENON_COMPILER_BYTECODE_LAUNCH_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "compiler/bytecode/generate.h"
#include "compiler/bytecode/routine_writer.h"

namespace tenon::bytecode {

using Registers = std::vector<Register>;

// What errors and profiles call a node: its name or its place in the text, or else `fallback`.
std::string LabelOf(const graph::Node& node, std::string_view fallback);

// The result of a view or an extent, on operands that have an open extent.
Register MakeByRule(const graph::Node& call, const Registers& inputs, RoutineWriter& writer);

class Launcher {
 public:
  // All three must outlive it.
  Launcher(const Program& program, const KernelIndices& kernels, v1::Manifest& manifest)
      : program_(program), kernels_(kernels), manifest_(manifest) {}

  // Allocates the outputs of a Primitive or a loop function, and launches it.
  Registers Launch(const graph::Node& kernel, const Registers& inputs, graph::DeviceIndex device,
                   RoutineWriter& writer);

 private:
  // The index in Manifest.kernels of the kernel's entry for a device.
  int EntryFor(const graph::Node& kernel, graph::DeviceIndex device);

  const Program& program_;
  const KernelIndices& kernels_;
  v1::Manifest& manifest_;
  std::map<std::pair<int, graph::DeviceIndex>, int> entries_;
};

}  // namespace tenon::bytecode

#endif  // TENON_COMPILER_BYTECODE_LAUNCH_H_
