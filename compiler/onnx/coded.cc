#include "compiler/onnx/coded.h"

#include "base/coded/types.h"

namespace tenon::onnx_import {
namespace {

// A label is a variable that nothing binds, and its name says what its operand is.
constexpr char kCodes[] = "codes";
constexpr char kPacked[] = "packed";

bool SharesBytes(const Expr& expr) {
  return IsCoded(expr) && expr->As<graph::Variable>()->name == kPacked;
}

Value BytesOf(const Value& label) { return label.composer().Keep(label.expr()->operands[0]); }

// A float64 that any format of a few bits rounds as it would round the integer `x`. Where bits must
// go, the last one that stays tells whether they were 0.
Value AsFloat64(const Value& x) {
  if (x.dtype().bits < 64) return x.Cast(kFloat64);
  constexpr int kSpare = 11;
  const Value rest = LowBits(x, kSpare);
  const Value odd = Apply("bitwise_or", x - rest, Min(rest, 1) * (1 << kSpare));
  return Where(x.Cast(kFloat64).Apply("abs") < 0x1p53, x, odd).Cast(kFloat64);
}

}  // namespace

bool IsCoded(const Expr& expr) {
  return expr != nullptr && expr->type.is_tensor() && expr->dtype().is_coded();
}

Expr Coded(const Expr& codes, DType dtype) {
  return MakeNode(graph::Variable{kCodes}, {codes}, graph::Type::Of(dtype, codes->extents()));
}

Value Coded(const Value& codes, DType dtype) {
  return {codes.composer(), Coded(codes.expr(), dtype)};
}

Expr Packed(const Expr& bytes, const graph::Type& type) {
  return MakeNode(graph::Variable{type.tensor.dtype.bits < 8 ? kPacked : kCodes}, {bytes}, type);
}

Shape PackedShape(const TensorType& type) {
  const int per_byte = 8 / type.dtype.bits;
  if (per_byte == 1) return type.shape;
  if (type.rank() == 0 || type.shape.back() % per_byte != 0) return {PackedSize(type)};
  Shape shape = type.shape;
  shape.back() /= per_byte;
  return shape;
}

Value BitFields(const Value& bytes, int64_t bits) {
  if (bits == 8) return bytes;
  const int64_t fields = 8 / bits;
  const Value shifts = (bytes.composer().Ramp(fields) * Real(bits)).Cast(kUInt8);
  return LowBits(Apply("right_shift", bytes.Widen(1), shifts), bits)
      .Regroup(-2, 2, {bytes.extent(-1) * fields});
}

Value CodesOf(const Value& x) {
  if (!IsCoded(x.expr())) return x;
  if (!SharesBytes(x.expr())) return BytesOf(x);
  Value codes = BitFields(BytesOf(x), x.dtype().bits);
  return codes.shape() == x.shape() ? codes : codes.Part(0, 0, x.count()).Reshape(x.shape());
}

Value Decoded(const Value& x) {
  if (!IsCoded(x.expr())) return x;
  Value codes = CodesOf(x);
  if (x.dtype().is_float())
    return codes.Apply("float_from_bits", {}, {{"format", x.dtype().name()}});
  if (!x.dtype().is_signed()) return codes;
  const int sign = 1 << (x.dtype().bits - 1);
  return Apply("bitwise_xor", codes, sign).Cast(kInt8) - sign;
}

Value Gathered(const Value& x, int64_t axis, const Value& indices) {
  const auto take = [&](const Value& from) {
    return from.Apply("take", {indices}, {{"axis", axis}});
  };
  if (!IsCoded(x.expr())) return take(x);
  if (!SharesBytes(x.expr()) || BytesOf(x).rank() != x.rank() || x.Axis(axis) == x.rank() - 1)
    return Coded(take(CodesOf(x)), x.dtype());
  return Coded(BitFields(take(BytesOf(x)), x.dtype().bits), x.dtype());
}

Value Encoded(const Value& x, DType dtype, const Rounding& rounding) {
  if (dtype.is_integer()) {
    const Value whole = x.dtype().is_float() ? x.Apply("round").Cast(kInt32) : x;
    return Coded(LowBits(whole.Cast(kUInt8), dtype.bits), dtype);
  }
  // Any other format overflows long before an integer is inexact in float32.
  const bool is_power = dtype == kFloat8E8M0Fnu;
  const Value real = x.dtype().is_float()               ? x
                     : is_power && x.dtype().bits >= 32 ? AsFloat64(x)
                                                        : x.Cast(kFloat32);
  return Coded(real.Apply("float_to_bits", {},
                          {{"format", dtype.name()},
                           {"saturate", rounding.saturates},
                           {"round_mode", is_power ? rounding.mode : "nearest"}}),
               dtype);
}

}  // namespace tenon::onnx_import
