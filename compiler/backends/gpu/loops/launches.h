// Takes a function to what a GPU's code generator takes.
//
// A function means what it would with every loop in order. A GPU's blocks cannot wait for each
// other, so it is cut into launches wherever one nest of block loops ends. A block's threads can,
// so a barrier goes between two nests of thread loops that touch one buffer. A bound loop that
// would need more than that runs serially.

#ifndef TENON_COMPILER_BACKENDS_GPU_LOOPS_LAUNCHES_H_
#define TENON_COMPILER_BACKENDS_GPU_LOOPS_LAUNCHES_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/backends/gpu/loops/primitives.h"
#include "compiler/backends/gpu/model.h"

namespace tenon::loop {

using backends::GpuModel;

// An attribute of a function: that its float32 exp is left for the GPU's own approximation.
inline constexpr char kApproximateExp[] = "approximate_exp";

struct Launch {
  int64_t threads() const { return sizes[3] * sizes[4] * sizes[5]; }

  // Every thread runs it, but takes only its own iterations of each bound loop: the one with its
  // index, and those that are a multiple of the axis's size further on. What it allocates is the
  // thread's own.
  Stmt body;
  GpuSizes sizes;
  std::vector<Buffer> shared;  // Each block has its own.
};

struct GpuFunction {
  std::string name;
  std::vector<Buffer> parameters;
  std::vector<Buffer> workspace;  // The allocations that outlast a launch.
  std::vector<Launch> launches;
  bool is_specialized = false;  // See kIsSpecialized.
};

// `function` must be normalised. It is an input error if it needs more than the GPU has.
absl::StatusOr<GpuFunction> LowerForGpu(const Function& function, const GpuModel& gpu);

std::string ToText(const GpuFunction& function);

// The bytes that a buffer of constant size takes among others, so that each is aligned.
int64_t PaddedBytes(const Buffer& buffer);

}  // namespace tenon::loop

#endif  // TENON_COMPILER_BACKENDS_GPU_LOOPS_LAUNCHES_H_
