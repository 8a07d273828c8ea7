// From a fused program to the bytecode that launches its kernels.

#ifndef TENON_COMPILER_BYTECODE_GENERATE_H_
#define TENON_COMPILER_BYTECODE_GENERATE_H_

#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "compiler/graph/module.h"
#include "compiler/user_kernel/prepare.h"

namespace tenon::v1 {
class Manifest;
}  // namespace tenon::v1

namespace tenon::bytecode {

// A module whose nodes have their devices, and whose operators are in kernels.
struct Program {
  // The kind of device whose back end compiles the nodes on `device`.
  std::string_view KindOf(graph::DeviceIndex device) const {
    return devices[is_reference || device == graph::kAnyDevice ? 0 : device].kind;
  }

  // What a job calls. The module has "main" as well only if the program calls that too.
  graph::Expr entry;
  graph::Module module;
  std::vector<VirtualDevice> devices;  // In the order of Manifest.devices, the host first.
  // Those of the module's loop functions that it calls.
  std::map<std::string, user_kernel::Prepared> user_kernels;
  bool is_reference = false;  // If so, the processor stands in for every device.
};

// For each Primitive, and each Global that names a loop function, and each Program::KindOf that
// runs it: its index in Manifest.kernels.
using KernelIndices = std::map<std::pair<const graph::Node*, std::string_view>, int>;

// Fills in the bytecode and its memory figures, given the manifest's signature and its kernels,
// which are listed again for each further device that runs them. Whatever depends on no input
// goes to "prepare". In the other routines, the tensors between kernels lie in one arena on each
// device.
absl::Status GenerateProgram(const Program& program, const KernelIndices& kernels,
                             v1::Manifest& manifest);

// The manifest's program as text, for people.
std::string ToText(const v1::Manifest& manifest);

}  // namespace tenon::bytecode

#endif  // TENON_COMPILER_BYTECODE_GENERATE_H_
