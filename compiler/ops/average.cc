#include "compiler/ops/average.h"

namespace tenon::ops {
namespace {

using loop::Expr;
using loop::Exprs;

Expr Remainder(const Expr& a, const Expr& b) { return Binary(loop::BinaryOp::kMod, a, b); }

// Nothing is wider than 64 bits, so each element is divided first. Neither the sum of the quotients
// nor, for fewer than 3e9 elements, that of the remainders can overflow.
te::Tensor AverageByParts(const graph::ComputeQuery& query,
                          absl::FunctionRef<te::Tensor(Summand)> sum,
                          absl::FunctionRef<Expr(const Exprs&)> count) {
  const auto divisor = [&](const Exprs& index) { return Cast(query.dtype, count(index)); };
  const te::Tensor quotients =
      sum([&](const Expr& x, const Exprs& index) { return x / divisor(index); });
  const te::Tensor remainders =
      sum([&](const Expr& x, const Exprs& index) { return Remainder(x, divisor(index)); });
  return te::Compute(query.name, query.shape, [&](const Exprs& index) {
    const Expr whole = quotients(index) + remainders(index) / divisor(index);
    const Expr rest = Remainder(remainders(index), divisor(index));
    // A rest of the other sign puts the mean between `whole` and zero.
    const Expr zero = Like(whole, 0);
    return whole - Cast(query.dtype, And(Lt(zero, whole), Lt(rest, zero))) +
           Cast(query.dtype, And(Lt(whole, zero), Lt(zero, rest)));
  });
}

DType DTypeOfSum(DType dtype) {
  if (dtype.is_float()) return dtype;
  return dtype.is_signed() ? kInt64 : kUInt64;
}

}  // namespace

te::Tensor Average(const graph::ComputeQuery& query, absl::FunctionRef<te::Tensor(Summand)> sum,
                   absl::FunctionRef<Expr(const Exprs&)> count) {
  if (query.dtype.is_integer() && query.dtype.bits == 64) return AverageByParts(query, sum, count);
  const DType wide = DTypeOfSum(query.dtype);
  const te::Tensor total = sum([&](const Expr& x, const Exprs&) { return Cast(wide, x); });
  return te::Compute(query.name, query.shape, [&](const Exprs& index) {
    return Cast(query.dtype, total(index) / Cast(wide, count(index)));
  });
}

}  // namespace tenon::ops
