// Operators between floats and their bits, in any format. Those for the floats of 8 bits or fewer
// are integer arithmetic, so every device has them.

#include <bit>
#include <cmath>
#include <string>

#include "base/coded/types.h"
#include "base/status.h"
#include "compiler/ops/registry.h"

namespace tenon::ops {
namespace {

using graph::ComputeQuery;
using graph::SymbolicType;
using graph::TypeQuery;
using loop::BinaryOp;
using loop::Expr;

DType WordFor(DType dtype) { return {DType::Kind::kUInt, static_cast<uint8_t>(8 * dtype.bytes())}; }

Expr Word(const Expr& like, int64_t value) { return loop::IntConstant(like->dtype, value); }

Expr Left(const Expr& bits, int distance) {
  return Binary(BinaryOp::kShiftLeft, bits, Word(bits, distance));
}

Expr Right(const Expr& bits, int distance) {
  return Binary(BinaryOp::kShiftRight, bits, Word(bits, distance));
}

// A float32 or a float64, taken apart. It is rounded from its own bits, and so only once.
struct Source {
  explicit Source(const Expr& value)
      : dtype(value->dtype),
        mantissa_bits(dtype == kFloat64 ? 52 : 23),
        bias(dtype == kFloat64 ? 1023 : 127),
        bits(Reinterpret(WordFor(dtype), value)),
        size(And(bits, Word(bits, dtype == kFloat64 ? INT64_MAX : INT32_MAX))) {}

  // The bits of a positive number, which are in the order of the numbers.
  Expr BitsOf(double number) const {
    return Word(bits, dtype == kFloat64 ? std::bit_cast<int64_t>(number)
                                        : std::bit_cast<int32_t>(static_cast<float>(number)));
  }

  Expr IsNan() const { return Lt(BitsOf(INFINITY), size); }

  // The exponent and the mantissa of `size`, with another bias.
  Expr Rebiased(int other) const {
    return size - Word(bits, int64_t{bias - other} << mantissa_bits);
  }

  DType dtype;
  int mantissa_bits;
  int bias;
  Expr bits;
  Expr size;  // Without the sign.
};

Expr Encode(const Source& x, const FloatFormat& format, bool saturates) {
  const auto word = [&](int64_t value) { return Word(x.bits, value); };
  const int dropped = x.mantissa_bits - format.mantissa_bits;
  const Expr normal = Right(x.Rebiased(format.bias) + word((int64_t{1} << (dropped - 1)) - 1) +
                                And(Right(x.size, dropped), word(1)),
                            dropped);
  // The last place of this number is the format's least value, so a sum with it rounds to that.
  const double pivot = std::ldexp(1, 1 - format.bias + dropped);
  const Expr tiny =
      Reinterpret(x.bits->dtype, Reinterpret(x.dtype, x.size) + loop::Constant(x.dtype, pivot)) -
      x.BitsOf(pivot);
  const Expr number =
      Min(Select(Lt(x.size, x.BitsOf(std::ldexp(1, 1 - format.bias))), tiny, normal),
          word(saturates ? format.largest : format.overflow));
  const Expr code = Select(x.IsNan(), word(format.nan.value_or(format.sign)), number);
  const Expr with_sign =
      Or(code, And(Right(x.bits, x.dtype.bits - format.dtype.bits), word(format.sign)));
  return format.has_negative_zero() ? with_sign : Select(Eq(code, word(0)), code, with_sign);
}

// For a format with no mantissa and no sign. Its least value is subnormal in float32.
Expr EncodePower(const Source& x, const FloatFormat& format, bool saturates,
                 std::string_view mode) {
  const auto word = [&](int64_t value) { return Word(x.bits, value); };
  const double least = format.ValueOf(0);
  const int64_t unit = int64_t{1} << x.mantissa_bits;
  int64_t carry = 0;
  Expr goes_up = loop::Bool(false);  // From the least value.
  if (mode == "up") {
    carry = unit - 1;
    goes_up = Lt(x.BitsOf(least), x.size);
  } else if (mode == "nearest") {
    carry = unit / 2;
    goes_up = Le(x.BitsOf(1.5 * least), x.size);
  }
  const Expr code = Select(Lt(x.size, x.BitsOf(2 * least)), Cast(x.bits->dtype, goes_up),
                           Right(x.Rebiased(format.bias) + word(carry), x.mantissa_bits));
  const Expr is_outside =
      Or(Lt(x.size, x.BitsOf(least)), Lt(x.BitsOf(format.ValueOf(format.largest)), x.size));
  return Select(saturates ? x.IsNan() : is_outside, word(format.overflow),
                Min(code, word(format.largest)));
}

// As a float32, which holds every value of every such format.
Expr Decode(const Expr& byte, const FloatFormat& format) {
  constexpr int64_t kInfinity = 0x7f800000, kNan = 0x7fc00000, kHalfOfLeastNormal = 0x00400000;
  const Expr code = Cast(kUInt32, byte);
  const auto word = [&](int64_t value) { return Word(code, value); };
  if (format.mantissa_bits == 0) {
    return Reinterpret(kFloat32, Select(Eq(code, word(format.overflow)), word(kNan),
                                        Max(Left(code, 23), word(kHalfOfLeastNormal))));
  }
  const Expr size = And(code, word(format.sign - 1));
  const Expr tiny =
      Cast(kFloat32, Cast(kInt32, size)) * loop::Constant(kFloat32, format.ValueOf(1));
  Expr bits = Select(Lt(size, word(1 << format.mantissa_bits)), Reinterpret(kUInt32, tiny),
                     Left(size, 23 - format.mantissa_bits) + word((127 - format.bias) << 23));
  if (format.nan) {
    const Expr is_nan =
        format.has_negative_zero() ? Lt(word(format.largest), size) : Eq(code, word(format.sign));
    bits = Select(is_nan, word(kNan), bits);
  }
  if (format.has_infinity()) bits = Select(Eq(size, word(format.overflow)), word(kInfinity), bits);
  return Reinterpret(kFloat32,
                     Or(bits, Left(And(code, word(format.sign)), 32 - format.dtype.bits)));
}

absl::StatusOr<DType> FormatIn(const graph::Attributes& attributes) {
  TENON_ASSIGN_OR_RETURN(const DType dtype, ParseAnyDType(attributes.Text("format")));
  if (!dtype.is_float()) return InputError("its format must be a float, and is ", dtype);
  return dtype;
}

absl::StatusOr<SymbolicType> TypeOfBits(const TypeQuery& query) {
  TENON_ASSIGN_OR_RETURN(const DType format, FormatIn(query.attributes));
  if (!query.arguments[0].dtype.is_float()) return InputError("it takes floating-point numbers");
  const std::string& mode = query.attributes.Text("round_mode");
  if (mode != "nearest" && (format != kFloat8E8M0Fnu || (mode != "up" && mode != "down")))
    return InputError("its round_mode must be nearest or, for ", kFloat8E8M0Fnu, ", up or down");
  if (query.attributes.Flag("saturate") && !format.is_coded())
    return InputError("only a format of 8 bits or fewer can saturate");
  return SymbolicType{WordFor(format), query.arguments[0].shape};
}

te::Tensor ToBits(const ComputeQuery& query) {
  const DType format = *FormatIn(query.attributes);
  const bool saturates = query.attributes.Flag("saturate");
  return te::Compute(query.name, query.shape, [&](const loop::Exprs& index) {
    const Expr x = query.arguments[0](index);
    if (!format.is_coded()) return Reinterpret(query.dtype, Cast(format, x));
    const Source source(x->dtype.is_half() ? Cast(kFloat32, x) : x);
    return Cast(kUInt8, format == kFloat8E8M0Fnu ? EncodePower(source, FormatOf(format), saturates,
                                                               query.attributes.Text("round_mode"))
                                                 : Encode(source, FormatOf(format), saturates));
  });
}

absl::StatusOr<SymbolicType> TypeOfFloats(const TypeQuery& query) {
  TENON_ASSIGN_OR_RETURN(const DType format, FormatIn(query.attributes));
  if (query.arguments[0].dtype != WordFor(format))
    return InputError("it takes the bits of ", format, " as ", WordFor(format));
  return SymbolicType{format.is_coded() ? kFloat32 : format, query.arguments[0].shape};
}

te::Tensor FromBits(const ComputeQuery& query) {
  const DType format = *FormatIn(query.attributes);
  return te::Compute(query.name, query.shape, [&](const loop::Exprs& index) {
    const Expr bits = query.arguments[0](index);
    return Cast(query.dtype,
                format.is_coded() ? Decode(bits, FormatOf(format)) : Reinterpret(format, bits));
  });
}

}  // namespace

std::vector<graph::Op> FloatBitsOps() {
  const graph::AttributeSpec format = {.name = "format", .initial = "", .required = true};
  return {
      {
          .name = "float_to_bits",
          .arity = 1,
          .fusion = graph::Fusion::kElementwise,
          .attributes = {format,
                         {.name = "saturate", .initial = false},
                         {.name = "round_mode", .initial = "nearest"}},
          .infer = TypeOfBits,
          .compute = ToBits,
      },
      {
          .name = "float_from_bits",
          .arity = 1,
          .fusion = graph::Fusion::kElementwise,
          .attributes = {format},
          .infer = TypeOfFloats,
          .compute = FromBits,
      },
  };
}

}  // namespace tenon::ops
