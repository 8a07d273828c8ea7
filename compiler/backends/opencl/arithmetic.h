// The loop IR's types and arithmetic in OpenCL C. Each result equals what loop/fold.h gives.

#ifndef TENON_COMPILER_BACKENDS_OPENCL_ARITHMETIC_H_
#define TENON_COMPILER_BACKENDS_OPENCL_ARITHMETIC_H_

#include <span>
#include <string>

#include "compiler/loop/expr.h"

namespace tenon::backends {

// Of one lane. A bool is a uchar, and so has the same size everywhere; a 16-bit float is a ushort.
std::string OpenClType(DType dtype);

// One lane of a constant, a cast, a binary operation, a select or a call of a mathematical
// function. `operands` are names or constants, and so may be repeated.
std::string OpenClArithmetic(const loop::Expr& expr, std::span<const std::string> operands);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_OPENCL_ARITHMETIC_H_
