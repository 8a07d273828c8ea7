#include "compiler/loop/math.h"

#include <numbers>
#include <span>

namespace tenon::loop {
namespace {

// Lowest power first. (exp(r) - 1 - r) / r^2, for |r| <= ln(2) / 2.
constexpr double kExpTail[] = {0.49999994, 0.16666521, 0.04166839, 0.008368736, 0.001381456};

// An odd function that rises to 1: x * P(x^2) / Q(x^2) below `limit`, and 1 from there on.
struct Sigmoidal {
  std::span<const double> numerator;
  std::span<const double> denominator;
  double limit;
};

constexpr double kErfNumerator[] = {1.1283792,    0.18987982,    0.052679345,
                                    0.0037428509, 0.00028433933, 2.0538812e-06};
constexpr double kErfDenominator[] = {1.0,        0.50160956,   0.113891505,
                                      0.01492403, 0.0011569344, 3.810226e-05};
constexpr Sigmoidal kErf = {kErfNumerator, kErfDenominator, 3.92};

constexpr double kTanhNumerator[] = {1.0, 0.13382687, 0.0034974571, 2.0635813e-05, 1.3384276e-08};
constexpr double kTanhDenominator[] = {1.0, 0.46716008, 0.025884358, 0.00032885163, 7.7902433e-07};
constexpr Sigmoidal kTanh = {kTanhNumerator, kTanhDenominator, 9.02};

Expr Float(double value) { return Constant(kFloat32, value); }

Expr Polynomial(std::span<const double> coefficients, const Expr& x) {
  Expr sum = Float(coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = Fma(sum, x, Float(coefficients[i]));
  return sum;
}

// exp(x) = 2^n * exp(r), where n is the integer nearest x / ln(2).
Expr Exp(const Expr& argument) {
  const Expr shifter = Float(kExpShifter);
  const auto power_of_two = [](const Expr& shifted) {
    const Expr bits = Reinterpret(kInt32, shifted);
    return Reinterpret(kFloat32, Binary(BinaryOp::kShiftLeft, bits, IntConstant(kInt32, 23)));
  };

  // Beyond these the result is 0 or infinite in any case. At the lower one both factors of 2^n
  // below are exactly 0, which spares a masked softmax the processor's slow path for underflow.
  const Expr x = Min(Max(argument, Float(-176)), Float(89));
  const Expr shifted = Fma(x, Float(std::numbers::log2e), shifter);
  const Expr n = shifted - shifter;

  // 2^n as two factors, since it need not itself be a normal float.
  const Expr first = Fma(n, Float(0.5), shifter);
  const Expr second = (shifted - first) + shifter;
  return ExpOfRest(x, n) * power_of_two(first) * power_of_two(second);
}

Expr Evaluate(const Sigmoidal& function, const Expr& x) {
  const Expr size = Call(Intrinsic::kAbs, {x});
  const Expr square = x * x;
  const Expr ratio =
      size * Polynomial(function.numerator, square) / Polynomial(function.denominator, square);
  const Expr level = Select(Le(Float(function.limit), size), Float(1), Min(ratio, Float(1)));
  return Call(Intrinsic::kCopySign, {level, x});
}

}  // namespace

Expr ExpOfRest(const Expr& x, const Expr& n) {
  // So few bits that its product with n is exact.
  constexpr double kLn2Head = 0x1.63p-1;
  const Expr r = Fma(n, Float(kLn2Head - std::numbers::ln2), Fma(n, Float(-kLn2Head), x));
  return Fma(Polynomial(kExpTail, r), r * r, r) + Float(1);
}

Expr ExpandMath(const Expr& node) {
  if (node->kind != ExprKind::kCall || node->dtype.element() != kFloat32) return node;
  if (node->intrinsic == Intrinsic::kExp) return Exp(node->operands[0]);
  if (node->intrinsic == Intrinsic::kErf) return Evaluate(kErf, node->operands[0]);
  if (node->intrinsic == Intrinsic::kTanh) return Evaluate(kTanh, node->operands[0]);
  return node;
}

}  // namespace tenon::loop
