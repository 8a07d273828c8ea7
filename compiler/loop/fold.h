// Scalar arithmetic at compile time. Generated code must give the same results.

#ifndef TENON_COMPILER_LOOP_FOLD_H_
#define TENON_COMPILER_LOOP_FOLD_H_

#include <cstdint>

#include "compiler/loop/expr.h"

namespace tenon::loop {

// The constant that `node` equals, if it is arithmetic on scalar constants. Otherwise null.
Expr Fold(const ExprNode& node);

// For a positive divisor.
constexpr int64_t FloorDivide(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr int64_t CeilDivide(int64_t a, int64_t b) { return FloorDivide(a + b - 1, b); }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDivide(a, b) * b; }

}  // namespace tenon::loop

#endif  // TENON_COMPILER_LOOP_FOLD_H_
