// The passes between a planned module and its kernels, in order.

#ifndef TENON_COMPILER_DRIVER_OPTIMIZE_H_
#define TENON_COMPILER_DRIVER_OPTIMIZE_H_

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/bytecode/generate.h"
#include "compiler/target/config.h"
#include "compiler/backends/cpu/model.h"

namespace tenon {

// What main needs of `planned`, with every operator in a kernel. With no `cpu`, it is the float64
// reference: no rewrite, fusion or layout. With `narrow`, operators take that in place of float32.
// `through` is CompileSpec.optimize_through.
absl::StatusOr<bytecode::Program> Optimize(graph::Module planned, const CompilationConfig& config,
                                           const std::optional<CpuModel>& cpu,
                                           std::optional<DType> narrow, std::string_view through);

}  // namespace tenon

#endif  // TENON_COMPILER_DRIVER_OPTIMIZE_H_
