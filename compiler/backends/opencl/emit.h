#ifndef TENON_COMPILER_BACKENDS_OPENCL_EMIT_H_
#define TENON_COMPILER_BACKENDS_OPENCL_EMIT_H_

#include <string>

#include "compiler/backends/gpu/loops/launches.h"

namespace tenon::backends {

// A program in OpenCL C 1.2, with a kernel for each launch.
std::string GenerateOpenCl(const loop::GpuFunction& function);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_OPENCL_EMIT_H_
