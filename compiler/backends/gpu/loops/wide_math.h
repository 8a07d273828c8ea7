// The functions that a CPU leaves to its C library, as float64 arithmetic for a GPU without one.
//
// A float32 result is within 1 ULP, and a float64 one within about 1e-13 of its size. sin and cos
// lose accuracy beyond 1e9.

#ifndef TENON_COMPILER_BACKENDS_GPU_LOOPS_WIDE_MATH_H_
#define TENON_COMPILER_BACKENDS_GPU_LOOPS_WIDE_MATH_H_

#include "compiler/loop/expr.h"

namespace tenon::loop {

// The arithmetic for `node` if it calls log, pow, sin or cos, or exp, tanh or erf in float64.
// Otherwise `node`. For use with Rewrite.
Expr ExpandWideMath(const Expr& node);

}  // namespace tenon::loop

#endif  // TENON_COMPILER_BACKENDS_GPU_LOOPS_WIDE_MATH_H_
