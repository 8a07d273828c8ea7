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

// Adding this rounds a float32 to an integer n, and leaves n + 127, the exponent field of 2^n, in
// the low bits of the sum.
inline constexpr double kExpShifter = 0x1.8p23 + 127;

// exp(x) / 2^n, of float32, where n is the integer nearest x / ln(2).
Expr ExpOfRest(const Expr& x, const Expr& n);

}  // namespace tenon::loop

#endif  // TENON_COMPILER_LOOP_MATH_H_
