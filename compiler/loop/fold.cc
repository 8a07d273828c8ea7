#include "compiler/loop/fold.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tenon::loop {
namespace {

// Holds any int64 or uint64, and any sum or quotient of two.
using Wide = __int128;

Wide WideValue(const Expr& constant) {
  if (constant->dtype.is_signed()) return constant->integer;
  return static_cast<uint64_t>(constant->integer);
}

Expr FoldIntegers(BinaryOp op, DType dtype, Wide a, Wide b) {
  const auto wrapped = [&](Wide value) { return IntConstant(dtype, static_cast<int64_t>(value)); };
  const Wide quotient = b == 0 ? 0 : a / b;
  const Wide remainder = b == 0 ? 0 : a % b;
  const bool rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
  switch (op) {
    case BinaryOp::kAdd:
      return wrapped(a + b);
    case BinaryOp::kSub:
      return wrapped(a - b);
    case BinaryOp::kMul:
      return wrapped(Wide{static_cast<int64_t>(a)} * static_cast<int64_t>(b));
    case BinaryOp::kDiv:
      return wrapped(quotient);
    case BinaryOp::kMod:
      return wrapped(remainder);
    case BinaryOp::kFloorDiv:
      return wrapped(rounded_up ? quotient - 1 : quotient);
    case BinaryOp::kFloorMod:
      return wrapped(rounded_up ? remainder + b : remainder);
    case BinaryOp::kMin:
      return wrapped(std::min(a, b));
    case BinaryOp::kMax:
      return wrapped(std::max(a, b));
    case BinaryOp::kEq:
      return Bool(a == b);
    case BinaryOp::kNe:
      return Bool(a != b);
    case BinaryOp::kLt:
      return Bool(a < b);
    case BinaryOp::kLe:
      return Bool(a <= b);
    case BinaryOp::kGt:
      return Bool(a > b);
    case BinaryOp::kGe:
      return Bool(a >= b);
    case BinaryOp::kAnd:
      return wrapped(a & b);
    case BinaryOp::kOr:
      return wrapped(a | b);
    case BinaryOp::kXor:
      return wrapped(a ^ b);
    case BinaryOp::kShiftLeft:
      return wrapped(a << (b & (dtype.bits - 1)));
    case BinaryOp::kShiftRight:
      return wrapped(a >> (b & (dtype.bits - 1)));
  }
}

// A double has over twice the bits of a float, so rounding twice does not change these results.
Expr FoldFloats(BinaryOp op, DType dtype, double a, double b) {
  switch (op) {
    case BinaryOp::kAdd:
      return Constant(dtype, a + b);
    case BinaryOp::kSub:
      return Constant(dtype, a - b);
    case BinaryOp::kMul:
      return Constant(dtype, a * b);
    case BinaryOp::kDiv:
      return Constant(dtype, a / b);
    case BinaryOp::kMin:
      return Constant(dtype, b < a || std::isnan(b) ? b : a);
    case BinaryOp::kMax:
      return Constant(dtype, b > a || std::isnan(b) ? b : a);
    case BinaryOp::kEq:
      return Bool(a == b);
    case BinaryOp::kNe:
      return Bool(a != b);
    case BinaryOp::kLt:
      return Bool(a < b);
    case BinaryOp::kLe:
      return Bool(a <= b);
    case BinaryOp::kGt:
      return Bool(a > b);
    case BinaryOp::kGe:
      return Bool(a >= b);
    default:
      return {};
  }
}

Expr FoldCast(DType dtype, const Expr& value) {
  if (value->kind == ExprKind::kInt) {
    if (dtype == kFloat32) return Constant(dtype, static_cast<float>(WideValue(value)));
    if (dtype.is_float()) return Constant(dtype, static_cast<double>(WideValue(value)));
    return IntConstant(dtype, value->integer);
  }
  const double real = value->real;
  if (dtype.is_float()) return Constant(dtype, real);
  if (dtype.is_bool()) return Bool(real != 0);
  if (std::isnan(real)) return IntConstant(dtype, 0);
  if (real <= static_cast<double>(WideValue(Lowest(dtype)))) return Lowest(dtype);
  if (real >= static_cast<double>(WideValue(Highest(dtype)))) return Highest(dtype);
  return IntConstant(dtype, static_cast<int64_t>(static_cast<Wide>(real)));
}

Expr FoldReinterpret(DType dtype, const Expr& value) {
  if (dtype == kFloat32 && value->kind == ExprKind::kInt) {
    return Constant(dtype, std::bit_cast<float>(static_cast<uint32_t>(value->integer)));
  }
  if (value->dtype == kFloat32 && dtype.is_integer()) {
    return IntConstant(dtype, std::bit_cast<int32_t>(static_cast<float>(value->real)));
  }
  return {};
}

Expr FoldCall(const ExprNode& call) {
  const DType dtype = call.dtype;
  const auto real = [&](int operand) { return call.operands[operand]->real; };
  switch (call.intrinsic) {
    case Intrinsic::kAbs:
      return Constant(dtype, std::abs(real(0)));
    case Intrinsic::kCeil:
      return Constant(dtype, std::ceil(real(0)));
    case Intrinsic::kFloor:
      return Constant(dtype, std::floor(real(0)));
    case Intrinsic::kRound:
      return Constant(dtype, std::nearbyint(real(0)));
    case Intrinsic::kTrunc:
      return Constant(dtype, std::trunc(real(0)));
    case Intrinsic::kSin:
      return Constant(dtype, std::sin(real(0)));
    case Intrinsic::kCos:
      return Constant(dtype, std::cos(real(0)));
    case Intrinsic::kSqrt:
      return Constant(dtype, std::sqrt(real(0)));
    case Intrinsic::kLog:
      return Constant(dtype, std::log(real(0)));
    case Intrinsic::kPow:
      return Constant(dtype, std::pow(real(0), real(1)));
    case Intrinsic::kCopySign:
      return Constant(dtype, std::copysign(real(0), real(1)));
    case Intrinsic::kFma:
      return Constant(dtype, std::fma(real(0), real(1), real(2)));
    case Intrinsic::kIsNan:
      return Bool(std::isnan(real(0)));
    case Intrinsic::kBitwiseNot:
      return IntConstant(dtype, ~call.operands[0]->integer);
    case Intrinsic::kReinterpret:
      return FoldReinterpret(dtype, call.operands[0]);
    // In float32 these three mean what ExpandMath makes of them, and fold once it has run.
    case Intrinsic::kExp:
      return dtype == kFloat32 ? Expr() : Constant(dtype, std::exp(real(0)));
    case Intrinsic::kErf:
      return dtype == kFloat32 ? Expr() : Constant(dtype, std::erf(real(0)));
    case Intrinsic::kTanh:
      return dtype == kFloat32 ? Expr() : Constant(dtype, std::tanh(real(0)));
    case Intrinsic::kIfThenElse:
    case Intrinsic::kPrimitive:
      return {};
    case Intrinsic::kCheckedIndex: {
      const int64_t index = call.operands[0]->integer;
      const int64_t extent = call.operands[1]->integer;
      if (index < -extent || index >= extent) return {};
      return index < 0 ? index + extent : index;
    }
  }
}

}  // namespace

Expr Fold(const ExprNode& node) {
  const bool constant_operands = std::ranges::all_of(node.operands, [](const Expr& operand) {
    return operand->kind == ExprKind::kInt || operand->kind == ExprKind::kFloat;
  });
  if (!constant_operands) return {};
  if (node.kind == ExprKind::kCast) return FoldCast(node.dtype, node.operands[0]);
  if (node.kind == ExprKind::kCall) return FoldCall(node);
  if (node.kind != ExprKind::kBinary) return {};
  const Expr& a = node.operands[0];
  const Expr& b = node.operands[1];
  return a->dtype.is_float() ? FoldFloats(node.op, a->dtype, a->real, b->real)
                             : FoldIntegers(node.op, a->dtype, WideValue(a), WideValue(b));
}

}  // namespace tenon::loop
