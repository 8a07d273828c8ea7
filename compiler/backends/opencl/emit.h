#ifndef TENON_COMPILER_BACKENDS_OPENCL_EMIT_H_
#define TENON_COMPILER_BACKENDS_OPENCL_EMIT_H_

#include <string>

#include "compiler/backends/gpu/loops/launches.h"

namespace tenon::codegen {

// A program in OpenCL C 1.2, with a kernel for each launch.
std::string GenerateOpenCl(const loop::GpuFunction& function);

}  // namespace tenon::codegen

#endif  // TENON_COMPILER_BACKENDS_OPENCL_EMIT_H_
