#include "compiler/backends/gpu/loops/wide_math.h"

#include <limits>
#include <numbers>

#include "absl/functional/function_ref.h"

namespace tenon::loop {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
// What float64 leaves out of each.
constexpr double kLn2Tail = 2.3190468138462996e-17;
constexpr double kHalfPiTail = 6.123233995736766e-17;

Expr Real(double value) { return Constant(kFloat64, value); }
Expr Round(const Expr& x) { return Call(Intrinsic::kRound, {x}); }
double Factorial(int n) { return n < 2 ? 1 : n * Factorial(n - 1); }

// The sum of coefficient(i) * x^i, for i below `count`.
Expr Series(const Expr& x, int count, absl::FunctionRef<double(int)> coefficient) {
  Expr sum = Real(coefficient(count - 1));
  for (int i = count - 2; i >= 0; --i) sum = Fma(sum, x, Real(coefficient(i)));
  return sum;
}

Expr PowerOfTwo(const Expr& exponent) {
  return Reinterpret(kFloat64, Binary(BinaryOp::kShiftLeft, exponent + 1023, 52));
}

// exp(r) - 1, for |r| <= ln(2) / 2.
Expr SmallExpm1(const Expr& r) {
  return r * Series(r, 13, [](int i) { return 1 / Factorial(i + 1); });
}

Expr Exp(const Expr& argument) {
  const Expr x = Min(Max(argument, Real(-750)), Real(710));
  const Expr n = Round(x * Real(std::numbers::log2e));
  const Expr r = Fma(n, Real(-kLn2Tail), Fma(n, Real(-std::numbers::ln2), x));
  const Expr exponent = Cast(kInt64, n);
  const Expr half = FloorDiv(exponent, 2);
  return (SmallExpm1(r) + Real(1)) * PowerOfTwo(half) * PowerOfTwo(exponent - half);
}

// x = m * 2^e, with m near 1, and log(m) = 2 * atanh((m - 1) / (m + 1)).
Expr Log(const Expr& x) {
  const Expr is_tiny = Lt(x, Real(std::numeric_limits<double>::min()));
  const Expr bits = Reinterpret(kInt64, Select(is_tiny, x * Real(0x1p54), x));
  const Expr e =
      Binary(BinaryOp::kShiftRight, bits - Reinterpret(kInt64, Real(std::numbers::sqrt2 / 2)), 52);
  const Expr m = Reinterpret(kFloat64, bits - Binary(BinaryOp::kShiftLeft, e, 52));
  const Expr s = (m - Real(1)) / (m + Real(1));
  const Expr log_m = s * Series(s * s, 11, [](int i) { return 2.0 / (2 * i + 1); });
  const Expr finite =
      Fma(Cast(kFloat64, Select(is_tiny, e - 54, e)), Real(std::numbers::ln2), log_m);
  const Expr other = Select(Eq(x, Real(0)), Real(-kInfinity), Real(kNan));
  return Select(Lt(Real(0), x), Select(Eq(x, Real(kInfinity)), x, finite), other);
}

Expr Pow(const Expr& x, const Expr& y) {
  const Expr is_whole = Eq(Round(y), y);
  const Expr is_odd = And(is_whole, Ne(Round(y * Real(0.5)), y * Real(0.5)));
  const Expr is_one = Or(Eq(y, Real(0)), Eq(Abs(x), Real(1)));
  const Expr size = Select(is_one, Real(1), Exp(y * Log(Abs(x))));
  const Expr has_no_root = And(And(Lt(x, Real(0)), Lt(Real(-kInfinity), x)), Not(is_whole));
  return Select(has_no_root, Real(kNan), Select(is_odd, CopySign(size, x), size));
}

// sin(x + quarters * pi / 2).
Expr Sine(const Expr& x, int quarters) {
  const Expr n = Round(x * Real(2 / std::numbers::pi));
  const Expr r = Fma(n, Real(-kHalfPiTail), Fma(n, Real(-std::numbers::pi / 2), x));
  const auto term = [](int i, int first) {
    return (i % 2 == 0 ? 1 : -1) / Factorial(2 * i + first);
  };
  const Expr sine = r * Series(r * r, 9, [&](int i) { return term(i, 1); });
  const Expr cosine = Series(r * r, 9, [&](int i) { return term(i, 0); });
  const Expr quadrant = FloorMod(Cast(kInt64, n) + quarters, 4);
  const Expr value = Select(Eq(FloorMod(quadrant, 2), 0), sine, cosine);
  return Select(Lt(quadrant, 2), value, value * Real(-1));
}

Expr Tanh(const Expr& x) {
  const Expr twice = Min(Abs(x), Real(20)) * Real(2);
  const Expr grown =
      Select(Lt(twice, Real(std::numbers::ln2 / 2)), SmallExpm1(twice), Exp(twice) - Real(1));
  return CopySign(grown / (grown + Real(2)), x);
}

// 2 / sqrt(pi) * exp(-x^2) * (x + 2 x^3 / 3 + 4 x^5 / 15 + ...), whose terms all have one sign.
Expr Erf(const Expr& argument) {
  const Expr x = Min(Abs(argument), Real(6));
  Expr sum = Real(1);
  for (int i = 100; i > 0; --i) sum = Fma(sum, x * x * Real(2.0 / (2 * i + 1)), Real(1));
  const Expr size = Real(2 * std::numbers::inv_sqrtpi) * x * sum * Exp(x * x * Real(-1));
  return CopySign(Min(size, Real(1)), argument);
}

}  // namespace

Expr ExpandWideMath(const Expr& node) {
  if (node->kind != ExprKind::kCall) return node;
  const auto wide = [&](size_t operand) { return Cast(kFloat64, node->operands[operand]); };
  const auto narrow = [&](const Expr& result) { return Cast(node->dtype.element(), result); };
  const bool is_wide = node->dtype.element() == kFloat64;
  switch (node->intrinsic) {
    case Intrinsic::kLog:
      return narrow(Log(wide(0)));
    case Intrinsic::kPow:
      return narrow(Pow(wide(0), wide(1)));
    case Intrinsic::kSin:
    case Intrinsic::kCos:
      return narrow(Sine(wide(0), node->intrinsic == Intrinsic::kCos ? 1 : 0));
    case Intrinsic::kExp:
      return is_wide ? Exp(wide(0)) : node;
    case Intrinsic::kTanh:
      return is_wide ? Tanh(wide(0)) : node;
    case Intrinsic::kErf:
      return is_wide ? Erf(wide(0)) : node;
    default:
      return node;
  }
}

}  // namespace tenon::loop
