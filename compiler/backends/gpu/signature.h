// The calling convention of proto/tenon/v1/gpu.proto, for one function.

#ifndef TENON_COMPILER_BACKENDS_GPU_SIGNATURE_H_
#define TENON_COMPILER_BACKENDS_GPU_SIGNATURE_H_

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/backends/gpu/loops/launches.h"

namespace tenon::backends {

// One of the addresses that an entry takes, and the buffers that lie from there on.
struct GpuParameter {
  struct Part {
    loop::Buffer buffer;
    int64_t offset;
  };

  static GpuParameter Holding(const std::vector<loop::Buffer>& buffers) {
    GpuParameter all;
    for (const loop::Buffer& buffer : buffers) {
      all.parts.push_back({buffer, all.bytes});
      all.bytes += loop::PaddedBytes(buffer);
    }
    return all;
  }

  std::vector<Part> parts;
  int64_t bytes = 0;  // Of the buffers that the kernel itself allocates.
};

// The workspace goes after the function's own buffers, and before its open extents.
inline std::vector<GpuParameter> ParametersOf(const loop::GpuFunction& function) {
  std::vector<GpuParameter> parameters;
  for (const loop::Buffer& buffer : function.parameters)
    parameters.push_back({.parts = {{buffer, 0}}});
  if (!function.workspace.empty()) {
    parameters.insert(parameters.end() - (TakesExtents(function.parameters) ? 1 : 0),
                      GpuParameter::Holding(function.workspace));
  }
  return parameters;
}

inline std::string EntryName(const loop::GpuFunction& function, size_t launch) {
  return absl::StrCat("k", launch, "_", function.name);
}

// An entry may declare up to 48 KiB of shared memory. One that needs more gets it all at the
// launch.
inline int64_t DynamicSharedBytes(const loop::Launch& launch) {
  const int64_t bytes = GpuParameter::Holding(launch.shared).bytes;
  return bytes > 48 << 10 ? bytes : 0;
}

// Whether a thread or a block may have more than one iteration of a loop that is bound to `axis`.
inline bool Strides(const loop::Stmt& bound, int axis, const loop::Launch& launch) {
  return loop::AsInt(bound->operands[0]).value_or(INT64_MAX) > launch.sizes[axis];
}

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_GPU_SIGNATURE_H_
