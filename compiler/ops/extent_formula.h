#ifndef TENON_COMPILER_OPS_EXTENT_FORMULA_H_
#define TENON_COMPILER_OPS_EXTENT_FORMULA_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/loop/expr.h"

namespace tenon::ops {

// Reads a sum of products of integers, the variables x0, x1, ..., and calls of div, mod, min, max,
// mul, equal and broadcast. An example is "2 * div(x0 + 1, 2) + -1".
absl::StatusOr<loop::Expr> ParseExtentFormula(std::string_view text, const loop::Exprs& variables);

}  // namespace tenon::ops

#endif  // TENON_COMPILER_OPS_EXTENT_FORMULA_H_
