#include "compiler/backends/cpu/vector_math.h"

#include <limits>
#include <numbers>

#include "compiler/backends/cpu/primitives.h"
#include "compiler/loop/math.h"

namespace tenon::backends {
namespace {

using loop::BinaryOp;
using loop::Expr;
using loop::Intrinsic;

// 1 / (2 pi) in pieces of 29 bits, whose products with a float32 are exact in float64. No float32
// is large enough to make a whole number of the rest.
constexpr double kTurnPieces[] = {0x1.45f306dp-3, 0x1.9391054p-32, 0x1.4fe13abp-61, 0x1.d1f534dp-90,
                                  0x1.b81b6c5p-119};
constexpr double kTurnRest = 0x1.5993c439041fep-150;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Expr Float(double value) { return loop::Constant(kFloat32, value); }
Expr Double(double value) { return loop::Constant(kFloat64, value); }
Expr Fraction(const Expr& x) { return x - Call(Intrinsic::kRound, {x}); }

// A positive, finite float32 as (1 + f) * 2^e, with f near 0.
struct Binade {
  explicit Binade(const Expr& x) {
    const Expr shift = loop::IntConstant(kInt32, 23);
    const Expr is_tiny = Lt(x, Float(std::numeric_limits<float>::min()));
    const Expr bits = Reinterpret(kInt32, Select(is_tiny, x * Float(0x1p23), x));
    const Expr exponent = Binary(BinaryOp::kShiftRight,
                                 bits - Reinterpret(kInt32, Float(std::numbers::sqrt2 / 2)), shift);
    e = Cast(kFloat32, exponent) - Select(is_tiny, Float(23), Float(0));
    f = Reinterpret(kFloat32, bits - Binary(BinaryOp::kShiftLeft, exponent, shift)) - Float(1);
  }

  Expr e;
  Expr f;
};

// log(1 + f) = 2 * atanh(s), where s = f / (2 + f).
Expr Log(const Expr& x) {
  // So few bits that its product with e is exact.
  constexpr double kLn2Head = 0x1.62e4p-1;
  const auto [e, f] = Binade(x);
  const Expr s = f / (f + Float(2));
  Expr tail = Float(0);
  for (int power = 9; power > 1; power -= 2) tail = (tail + Float(2.0 / power)) * (s * s);
  // 2 s is f - s f. Written with f^2 / 2, the rounding of s touches only the least terms.
  const Expr half_square = f * f * Float(0.5);
  const Expr small = Fma(s, half_square + tail, e * Float(std::numbers::ln2 - kLn2Head));
  const Expr finite = Fma(e, Float(kLn2Head), f - (half_square - small));
  const Expr other = Select(Eq(x, Float(0)), Float(-kInfinity), Float(kNan));
  return Select(Lt(Float(0), x), Select(Eq(x, Float(kInfinity)), x, finite), other);
}

// size^y = 2^(y * log2(size)), for a size that is not negative. The steps are in float64, where the
// exponent cannot magnify their errors to a float32's last place.
Expr PowerOfSize(const Expr& size, const Expr& y) {
  auto [e, f] = Binade(size);
  e = Select(Eq(size, Float(0)), Float(-kInfinity), Select(Lt(size, Float(kInfinity)), e, size));
  const Expr s = Cast(kFloat64, f) / (Cast(kFloat64, f) + Double(2));
  Expr series = Double(0);
  for (int power = 13; power > 0; power -= 2)
    series = Fma(series, s * s, Double(2 * std::numbers::log2e / power));
  const Expr exponent = Fma(s, series, Cast(kFloat64, e)) * Cast(kFloat64, y);
  const Expr t = Min(Max(exponent, Double(-200)), Double(200));

  const Expr n = Call(Intrinsic::kRound, {t});
  // The low bits of this sum are the exponent field of 2^n.
  const Expr field = Reinterpret(kInt64, n + Double(0x1p52 + 1023));
  const Expr r = (t - n) * Double(std::numbers::ln2);
  double coefficient = 1.0 / 362'880;  // Of r^9, in Taylor's series.
  Expr sum = Double(coefficient);
  for (int power = 9; power > 0; --power) {
    coefficient *= power;
    sum = Fma(sum, r, Double(coefficient));
  }
  return Cast(kFloat32, sum * Reinterpret(kFloat64, Binary(BinaryOp::kShiftLeft, field, 52)));
}

// With the special cases of C's pow.
Expr Power(const Expr& x, const Expr& y) {
  const auto is_whole = [](const Expr& v) { return Eq(v, Call(Intrinsic::kTrunc, {v})); };
  const Expr is_one =
      Or(Or(Eq(y, Float(0)), Eq(x, Float(1))), And(Eq(x, Float(-1)), Eq(Abs(y), Float(kInfinity))));
  const Expr size = Select(is_one, Float(1), PowerOfSize(Abs(x), y));
  const Expr is_negative = And(Lt(x, Float(0)), Lt(Float(-kInfinity), x));
  return Select(is_whole(y), Select(is_whole(y * Float(0.5)), size, CopySign(size, x)),
                Select(is_negative, Float(kNan), size));
}

// sin(x + 2 pi * offset). Whole turns are dropped exactly, so a huge angle needs no other path.
Expr Sine(const Expr& angle, double offset) {
  const Expr x = Cast(kFloat64, angle);
  Expr turns = Double(offset);
  for (const double piece : kTurnPieces) turns = turns + Fraction(x * Double(piece));
  turns = Fraction(Fma(x, Double(kTurnRest), turns));
  const Expr size = Abs(turns);
  const Expr r =
      Select(Lt(size, Double(0.25)), size, Double(0.5) - size) * Double(2 * std::numbers::pi);
  // Taylor's series, from its term in r^13 down.
  double coefficient = 1.0 / 6'227'020'800;
  Expr sum = Double(coefficient);
  for (int power = 13; power > 1; power -= 2) {
    coefficient *= -power * (power - 1);
    sum = Fma(sum, r * r, Double(coefficient));
  }
  return Cast(kFloat32, CopySign(r * sum, turns));
}

// The same values as loop::ExpandMath gives, in two thirds of the instructions.
Expr ExpByScaling(const Expr& argument) {
  const Expr x = Min(argument, Float(89));
  const Expr rounder = Float(loop::kExpShifter);
  const Expr n = Fma(x, Float(std::numbers::log2e), rounder) - rounder;
  // The choice becomes the instruction's mask, which spares it the slow path for underflow.
  return Select(Lt(x, Float(-104)), Float(0), TimesPowerOfTwo(ExpOfRest(x, n), n));
}

}  // namespace

Expr ExpandVectorMath(const Expr& node, const CpuModel& cpu) {
  if (node->kind != loop::ExprKind::kCall || node->dtype.element() != kFloat32) return node;
  if (node->intrinsic == Intrinsic::kExp && cpu.scales_by_powers)
    return ExpByScaling(node->operands[0]);
  if (node->intrinsic == Intrinsic::kLog) return Log(node->operands[0]);
  if (node->intrinsic == Intrinsic::kPow) return Power(node->operands[0], node->operands[1]);
  if (node->intrinsic == Intrinsic::kCos) return Sine(node->operands[0], 0.25);
  if (node->intrinsic != Intrinsic::kSin) return node;
  const Expr& x = node->operands[0];
  return Select(Eq(x, Float(0)), x, Sine(x, 0));  // A zero keeps its sign.
}

}  // namespace tenon::backends
