// From a kernel as a user wrote it to one that a runner can launch safely.

#ifndef TENON_COMPILER_USER_KERNEL_PREPARE_H_
#define TENON_COMPILER_USER_KERNEL_PREPARE_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/loop_function.h"
#include "compiler/user_kernel/sizes.h"

namespace tenon::user_kernel {

enum class Form : uint8_t {
  kScheduled,
  kPlain,      // The same computation, with no schedule.
  kPlainWide,  // That, in float64.
};

struct Prepared {
  // Those that a launch passes: the inputs, the outputs, and then the temporaries of open size.
  std::span<const loop::Buffer> buffers() const {
    return std::span(function.parameters).first(buffer_count);
  }

  // Normalised. With open sizes, it has one parameter more, which holds the others' open extents.
  loop::Function function;
  size_t input_count;
  size_t output_count;
  size_t buffer_count;
  // Its requirements are all that the kernel needs of its sizes.
  InputShapes shapes;
  // For each index that is checked as the kernel runs: what to call it.
  std::vector<std::string> check_origins;
  // As in graph::LoopFunction. The function then only gives its buffers and its work.
  std::optional<std::string> foreign;
};

// It is an input error if the kernel provably leaves its buffers or races with itself, if it would
// be too much code, or if its inputs do not decide its sizes.
absl::StatusOr<Prepared> Prepare(const graph::LoopFunction& kernel, Form form);

}  // namespace tenon::user_kernel

#endif  // TENON_COMPILER_USER_KERNEL_PREPARE_H_
