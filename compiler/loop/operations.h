// The operations that a user may write, by name, with their conversions and their errors. The
// functions of expr.h take all that for granted.

#ifndef TENON_COMPILER_LOOP_OPERATIONS_H_
#define TENON_COMPILER_LOOP_OPERATIONS_H_

#include <concepts>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/loop/expr.h"

namespace tenon::loop {

// An expression, or else a bare number, which takes the type of what it is combined with.
struct Operand {
  // NOLINTBEGIN(*-explicit-*)
  Operand(Expr expr) : expr(std::move(expr)) {}
  Operand(std::integral auto number) : expr(number), is_bare(true) {}
  Operand(double number) : expr(Constant(kFloat64, number)), is_bare(true) {}
  // NOLINTEND(*-explicit-*)

  // By itself, a bare number is a float32, or an int32 if it fits.
  Expr Alone() const;

  Expr expr;
  bool is_bare = false;
};

// An element type, a vector such as "float32x4", or "handle". "int" and "float" have 32 bits.
absl::StatusOr<DType> ParseValueType(std::string_view name);

// The operation of this name; loop.proto lists them. Operands of different types become the wider
// one, an integer beside a float becomes that, and a scalar beside a vector is broadcast. `dtype`
// is for the operations whose operands do not decide it. Any misuse is an input error.
absl::StatusOr<Expr> Apply(std::string_view name, const std::vector<Operand>& operands,
                           std::optional<DType> dtype = std::nullopt);

// The name under which Apply makes the top node of `expr`. Empty if there is none.
std::string_view OperationName(const Expr& expr);

// An integer as an index. Arithmetic on constants and on narrowed indices is done again in 64 bits,
// where it cannot wrap, and where the simplifier can follow it.
absl::StatusOr<Expr> AsIndex(const Operand& value);

// `node` with both sides as indices, if it compares such arithmetic. Otherwise `node`.
Expr CompareAsIndices(const Expr& node);

}  // namespace tenon::loop

#endif  // TENON_COMPILER_LOOP_OPERATIONS_H_
