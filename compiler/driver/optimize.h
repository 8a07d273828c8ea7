// The passes between a planned module and its kernels, in order.

#ifndef TENON_COMPILER_DRIVER_OPTIMIZE_H_
#define TENON_COMPILER_DRIVER_OPTIMIZE_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/bytecode/generate.h"
#include "compiler/driver/backend_set.h"
#include "compiler/target/config.h"

namespace tenon {

// What CompileSpec.optimize_through may be, in the order of the passes.
std::vector<std::string_view> Optimizations();

struct OptimizeOptions {
  // Whether the kernels have plain loops, and all run on the processor.
  bool is_reference() const { return in_float64 || !through.empty(); }

  bool in_float64 = false;        // CompileSpec.reference: no rewrite, fusion or layout.
  std::optional<DType> narrow;    // What operators take in place of float32.
  std::string_view through;       // The last optimisation to apply. Empty for all of them.
  std::vector<std::string> keep;  // See CompileSpec.keep.
};

// What main needs of `planned`, with every operator in a kernel. It adds to `backends` those of the
// program's devices.
absl::StatusOr<bytecode::Program> Optimize(graph::Module planned, const CompilationConfig& config,
                                           const OptimizeOptions& options, BackendSet& backends);

}  // namespace tenon

#endif  // TENON_COMPILER_DRIVER_OPTIMIZE_H_
