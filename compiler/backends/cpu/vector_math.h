#ifndef TENON_COMPILER_BACKENDS_CPU_VECTOR_MATH_H_
#define TENON_COMPILER_BACKENDS_CPU_VECTOR_MATH_H_

// log, sin, cos and pow in float32, as arithmetic that vectorises. The C library takes one lane at
// a time. Each is within 1 ULP over all finite inputs.

#include "compiler/backends/cpu/model.h"
#include "compiler/loop/expr.h"

namespace tenon::backends {

// The arithmetic for `node` if it is such a call, and otherwise `node`. For use with loop::Rewrite.
loop::Expr ExpandVectorMath(const loop::Expr& node, const CpuModel& cpu);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_VECTOR_MATH_H_
