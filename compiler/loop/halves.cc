// Arithmetic on float16 and bfloat16, for processors that have none.

#include <cstdint>
#include <cstring>

#include "base/tensor.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

Expr Word(int64_t value) { return IntConstant(kUInt32, value); }
Expr Left(const Expr& bits, int distance) {
  return Binary(BinaryOp::kShiftLeft, bits, Word(distance));
}
Expr Right(const Expr& bits, int distance) {
  return Binary(BinaryOp::kShiftRight, bits, Word(distance));
}

// A float32 that rounds to 16 bits as `value` would: where it is inexact, its last bit is set.
Expr RoundToOdd(const Expr& value) {
  const Expr nearest = Cast(kFloat32, value);
  const Expr size = Call(Intrinsic::kAbs, {value});
  const Expr rounded = Call(Intrinsic::kAbs, {Cast(kFloat64, nearest)});
  const Expr toward_zero = Reinterpret(kUInt32, nearest) - Cast(kUInt32, Lt(size, rounded));
  return Reinterpret(kFloat32, Or(toward_zero, Cast(kUInt32, Ne(size, rounded))));
}

Expr BitsOf(const Expr& constant) {
  const Tensor value = Tensor::FromDoubles({constant->dtype, {}}, {constant->real});
  uint16_t bits = 0;
  std::memcpy(&bits, value.bytes().data(), sizeof(bits));
  return IntConstant(kUInt16, bits);
}

Expr WidenCast(const Expr& cast) {
  const Expr& value = cast->operands[0];
  const DType to = cast->dtype.element();
  const DType from = value->dtype.element();
  if (to.is_half() && from == kFloat32 && value->kind == ExprKind::kCast &&
      value->operands[0]->dtype == cast->dtype) {
    return value->operands[0];
  }
  if (to.is_half() && !from.is_half() && from.bits >= 32 && from != kFloat32) {
    return Cast(to, RoundToOdd(Cast(kFloat64, value)));
  }
  const bool is_direct = to == kFloat32 || from == kFloat32 || !(to.is_half() || from.is_half());
  return is_direct ? cast : Cast(to, Cast(kFloat32, value));
}

Expr Widen(const Expr& node) {
  if (node->kind == ExprKind::kFloat && node->dtype.is_half())
    return Reinterpret(node->dtype, BitsOf(node));
  if (node->kind == ExprKind::kCast) return WidenCast(node);
  const bool computes = node->kind == ExprKind::kBinary ||
                        (node->kind == ExprKind::kCall && !IsCall(node, Intrinsic::kReinterpret) &&
                         !IsCall(node, Intrinsic::kPrimitive));
  if (!computes || !node->operands[0]->dtype.is_half()) return node;
  Exprs operands;
  for (const Expr& operand : node->operands) operands.push_back(Cast(kFloat32, operand));
  return Cast(node->dtype.element(), WithOperands(node, operands));
}

// `bits` without its last `count`, to the nearest, with ties to even.
Expr RoundOff(const Expr& bits, int count) {
  return Right(bits + Word((1 << (count - 1)) - 1) + And(Right(bits, count), Word(1)), count);
}

Expr Float16Bits(const Expr& bits) {
  const Expr size = And(bits, Word(0x7fffffff));
  const Expr normal = Min(RoundOff(size - Word((127 - 15) << 23), 13), Word(0x7c00));
  // The last place of a number from 0.5 to 1 is float16's least value, so the sum rounds to that.
  const Expr half = Constant(kFloat32, 0.5);
  const Expr tiny =
      Reinterpret(kUInt32, Reinterpret(kFloat32, size) + half) - Reinterpret(kUInt32, half);
  const Expr number = Select(Lt(size, Word((127 - 14) << 23)), tiny, normal);
  return Or(Select(Lt(Word(0x7f800000), size), Word(0x7e00), number),
            And(Right(bits, 16), Word(0x8000)));
}

Expr FromFloat16Bits(const Expr& bits) {
  const Expr size = And(bits, Word(0x7fff));
  const Expr rebias =
      Select(Lt(size, Word(0x7c00)), Word((127 - 15) << 23), Word((255 - 31) << 23));
  const Expr tiny = Cast(kFloat32, Cast(kInt32, size)) * Constant(kFloat32, 0x1p-24);
  return Or(Select(Lt(size, Word(0x400)), Reinterpret(kUInt32, tiny), Left(size, 13) + rebias),
            Left(And(bits, Word(0x8000)), 16));
}

Expr ExpandCast(const Expr& node) {
  const Expr& value = node->operands[0];
  if (value->dtype.is_half()) {
    const Expr bits = Cast(kUInt32, Reinterpret(kUInt16, value));
    return Reinterpret(kFloat32,
                       value->dtype.element() == kFloat16 ? FromFloat16Bits(bits) : Left(bits, 16));
  }
  if (!node->dtype.is_half()) return node;
  const DType to = node->dtype.element();
  const Expr bits = Reinterpret(kUInt32, value);
  const Expr rounded = to == kFloat16 ? Float16Bits(bits)
                                      : Select(Ne(value, value), Word(0x7fc0), RoundOff(bits, 16));
  return Reinterpret(to, Cast(kUInt16, rounded));
}

}  // namespace

Stmt WidenHalves(const Stmt& body) { return RewriteExprs(body, Widen); }

Stmt ExpandHalfCasts(const Stmt& body, NativeCasts native) {
  return RewriteExprs(body, [&](const Expr& node) {
    if (node->kind != ExprKind::kCast) return node;
    const bool is_native = (native.to_bfloat16 && node->dtype.element() == kBFloat16) ||
                           (native.from_float16 && node->operands[0]->dtype.element() == kFloat16);
    return is_native ? node : ExpandCast(node);
  });
}

}  // namespace tenon::loop
