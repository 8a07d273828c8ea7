#include "compiler/ops/formulas.h"

#include <numbers>

namespace tenon::ops::formulas {
namespace {

using loop::Intrinsic;

Expr Sqrt(const Expr& x) { return Call(Intrinsic::kSqrt, {x}); }
Expr Log(const Expr& x) { return Call(Intrinsic::kLog, {x}); }

// Beyond this, 1 is lost beside its square.
Expr IsHuge(const Expr& x) { return Lt(Like(x, 1e9), x); }

}  // namespace

Expr Tan(const Expr& x) { return Call(Intrinsic::kSin, {x}) / Call(Intrinsic::kCos, {x}); }

Expr Asin(const Expr& x) { return Atan(x / Sqrt((Like(x, 1) - x) * (Like(x, 1) + x))); }

Expr Acos(const Expr& x) { return Like(x, 2) * Atan(Sqrt((Like(x, 1) - x) / (Like(x, 1) + x))); }

// The series t - t^3 / 3 + ..., for the tangent t of half an angle of at most pi / 4.
Expr Atan(const Expr& x) {
  const Expr one = Like(x, 1);
  const Expr is_steep = Lt(one, Abs(x));
  const Expr slope = Select(is_steep, one / Abs(x), Abs(x));
  const Expr t = slope / (one + Sqrt(Fma(slope, slope, one)));
  Expr series = Like(x, 0);
  for (int i = x->dtype == kFloat64 ? 20 : 8; i >= 0; --i)
    series = Fma(series, t * t, Like(x, (i % 2 == 0 ? 2.0 : -2.0) / (2 * i + 1)));
  return CopySign(Select(is_steep, Like(x, std::numbers::pi / 2) - t * series, t * series), x);
}

Expr Sinh(const Expr& x) { return Cosh(x) * Call(Intrinsic::kTanh, {x}); }

// By halves, since the result is finite for a little longer than exp(x).
Expr Cosh(const Expr& x) {
  const Expr root = Call(Intrinsic::kExp, {Abs(x) * Like(x, 0.5)});
  return (root * Like(x, 0.5)) * root + Like(x, 0.5) / (root * root);
}

Expr Asinh(const Expr& x) {
  const Expr a = Abs(x);
  const Expr near = a + a * a / (Like(x, 1) + Sqrt(Fma(a, a, Like(x, 1))));
  return CopySign(
      Log1p(Select(IsHuge(a), a, near)) + Select(IsHuge(a), Like(x, std::numbers::ln2), Like(x, 0)),
      x);
}

Expr Acosh(const Expr& x) { return Asinh(Sqrt(x - Like(x, 1)) * Sqrt(x + Like(x, 1))); }

Expr Atanh(const Expr& x) {
  return CopySign(Like(x, 0.5) * Log1p(Like(x, 2) * Abs(x) / (Like(x, 1) - Abs(x))), x);
}

// The quotient undoes the rounding of the sum.
Expr Log1p(const Expr& x) {
  const Expr sum = Like(x, 1) + x;
  return Select(Eq(sum, Like(x, 1)), x,
                Log(sum) * Select(IsHuge(x), Like(x, 1), x / (sum - Like(x, 1))));
}

Expr Remainder(const Expr& a, const Expr& b) {
  const Expr size = Abs(Cast(kFloat64, a));
  const Expr step = Abs(Cast(kFloat64, b));
  const Expr rest = Fma(Call(Intrinsic::kFloor, {size / step}), step * Like(step, -1), size);
  // The quotient may have been rounded up to a whole number.
  const Expr result =
      Select(Lt(size, step), size, Select(Lt(rest, Like(rest, 0)), rest + step, rest));
  return CopySign(Cast(a->dtype, result), a);
}

}  // namespace tenon::ops::formulas
