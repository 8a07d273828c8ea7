// exp, erf and tanh in float32, as arithmetic that vectorises.
//
// The coefficients are minimax fits of the relative error. Over all finite inputs exp is within
// 2 ULP, and erf and tanh within 8. NaN gives NaN, and the limits (0, infinity, 1, -1) are exact.

#ifndef TENON_COMPILER_LOOP_MATH_H_
#define TENON_COMPILER_LOOP_MATH_H_

#include "compiler/loop/expr.h"

namespace tenon::loop {

// The arithmetic for `node` if it is such a call, and otherwise `node`. For use with Rewrite.
Expr ExpandMath(const Expr& node);

}  // namespace tenon::loop

#endif  // TENON_COMPILER_LOOP_MATH_H_
