// A kernel that ends with a concatenation or a pad, whose arguments are layers of their own. Each
// layer writes straight to its place in the result.

#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_PARTS_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_PARTS_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/backends/cpu/model.h"
#include "compiler/graph/expr.h"
#include "compiler/loop/stmt.h"

namespace tenon::backends {

// Each argument as a kernel with all the same parameters. The body of one that is only copied is
// that parameter. Empty for another kind of kernel.
std::vector<graph::Primitive> PartsOf(const graph::Primitive& kernel);

// `buffers` are the kernel's parameters, and then its result. `lower` gives the loops of a part.
absl::StatusOr<loop::Stmt> BuildParts(
    const graph::Primitive& kernel, const std::vector<loop::Buffer>& buffers, const CpuModel& cpu,
    absl::FunctionRef<absl::StatusOr<loop::Function>(const graph::Primitive&, size_t position)>
        lower);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_PARTS_H_
