// ONNX's element-wise operators.

#include <cmath>
#include <limits>
#include <numbers>

#include "base/formats/onnx_tensor.h"
#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/onnx/node.h"

namespace tenon::onnx_import {
namespace {

Value Leaky(const Value& x, Operand slope) { return Where(x < 0, x * slope, x); }

Value HardSigmoid(const Value& x, double alpha, double beta) {
  return Min((x * alpha + beta).Apply("nn.relu"), 1);
}

// Below 0, exp(x) - 1 is tanh(x / 2) (exp(x) + 1), which does not cancel.
Value Elu(const Value& x, double alpha) {
  return Where(x < 0, (x * 0.5).Apply("tanh") * (x.Apply("exp") + 1) * alpha, x);
}

// log(1 + exp(x)), in a form that does not overflow.
Value Softplus(const Value& x) {
  return Max(x, 0) + x.Apply("abs").Apply("negative").Apply("exp").Apply("log1p");
}

Converter Unary(std::string_view op_type, std::function<Value(Node&, const Value&)> formula) {
  const auto convert = [formula = std::move(formula)](Node& node) {
    return formula(node, node[0]);
  };
  return {op_type, 1, 1, InFloat32(convert)};
}

// Before opset 7, the second input could line up with any axis of the first.
Value SecondInput(Node& node) {
  if (node.opset() >= 7 || !node.Flag("broadcast")) return node[1];
  const std::optional<int64_t> axis = node.Find<int64_t>("axis");
  return axis ? node[1].Widen(node[0].rank() - node[0].Axis(*axis) - node[1].rank()) : node[1];
}

// An operator that is ours under another name.
Converter Direct(std::string_view op_type, int arity, std::string_view op) {
  return {op_type, arity, arity, [op, arity](Node& node) {
            return node[0].Apply(op, arity == 2 ? Values{SecondInput(node)} : node.InputsFrom(1));
          }};
}

Value Combine(Node& node, std::string_view op) {
  Value result = node[0];
  for (const Value& next : node.InputsFrom(1)) result = Apply(op, result, next);
  return result;
}

Converter Variadic(std::string_view op_type, std::string_view op) {
  return {op_type, 1, Converter::kAnyCount, [op](Node& node) { return Combine(node, op); }};
}

Built Sum(Node& node) { return Combine(node, "add"); }

Built Mean(Node& node) {
  const Value sum = Combine(node, "add");
  if (sum.dtype().is_float()) return sum / Real(std::ssize(node.inputs()));
  // A sum of integers may have wrapped, so it gives only the shape.
  Values terms = node.InputsFrom(0);
  for (Value& term : terms) term = term + sum.Apply("zeros_like");
  return Stack(terms, 0).Reduce("mean", {0});
}

Built Mod(Node& node) {
  if (node.Flag("fmod")) return Combine(node, "mod");
  if (!node[0].dtype().is_float()) return Combine(node, "floor_mod");
  const Value rest = Combine(node, "mod");
  const Value divisor = node[1];
  // Even a zero has the divisor's sign.
  const Value zero = Where(divisor < 0, divisor.Like(-0.0), 0);
  return Where(((rest < 0) & (0 < divisor)) | ((0 < rest) & (divisor < 0)), rest + divisor,
               Where(Equal(rest, 0), zero, rest));
}

// By squaring. Beyond the 63rd power, only 0, 1 and -1 have one.
Value WholePower(Value base, const Value& exponent) {
  const Value is_unit = Equal(base.Apply("abs"), 1);
  Value bits = Where((exponent < 0) | (63 < exponent), exponent % 2 + 62, exponent);
  Value power = base.Like(1);
  for (int bit = 0; bit < 6; ++bit, base = base * base, bits = bits / 2)
    power = Where(Equal(bits % 2, 1), power * base, power);
  return Where((exponent < 0) & ~is_unit, 0, power);
}

Built Pow(Node& node) {
  const DType dtype = node[0].dtype();
  const Value exponent = SecondInput(node);
  if (dtype.is_float()) {
    // A half may not hold the exponent.
    const Value own = exponent.Cast(dtype);
    const std::optional<double> number = graph::ScalarOf(exponent.expr());
    const bool fits =
        exponent.dtype() == dtype || (number && number == graph::ScalarOf(own.expr()));
    const Value base = fits ? node[0] : node[0].Promote();
    return Apply("power", base, exponent.Cast(base.dtype())).Cast(dtype);
  }
  if (exponent.dtype().is_integer()) return WholePower(node[0], exponent.Cast(kInt64));
  // A real power of 3 and 6 may fall just short of 729.
  return Where(Equal(exponent, exponent.Apply("floor")), WholePower(node[0], exponent.Cast(kInt64)),
               Apply("power", node[0].Cast(kFloat64), exponent.Cast(kFloat64)).Cast(dtype));
}

Built BitShift(Node& node) {
  const Value x = node[0];
  const bool goes_left = node.Choice("direction", {"LEFT", "RIGHT"}) == "LEFT";
  // A shift by a negative count or by the whole width leaves only copies of the sign.
  const Value beyond =
      goes_left || !x.dtype().is_signed() ? x.Like(0) : Where(x < 0, x.Like(-1), 0);
  return Where((0 <= node[1]) & (node[1] < Real(8 * x.dtype().bytes())),
               Combine(node, goes_left ? "left_shift" : "right_shift"), beyond);
}

Built Cast(Node& node) {
  // Both concern 8-bit floats alone.
  node.Ignore("saturate");
  node.Ignore("round_mode");
  if (node.HasInput(1)) return node.build().Cast(node.input(0), node.input(1)->dtype());
  TENON_ASSIGN_OR_RETURN(const DType dtype, DTypeFromOnnx(static_cast<int32_t>(node.Int("to", 0))));
  return node.build().Cast(node.input(0), dtype);
}

Built Clip(Node& node) {
  Value result = node[0];
  const auto apply = [&](std::string_view op, size_t input, std::string_view attribute) {
    if (node.HasInput(input)) {
      result = Apply(op, result, node[input]);
    } else if (const auto bound = node.Find<double>(attribute)) {
      result = Apply(op, result, *bound);
    }
  };
  apply("maximum", 1, "min");
  apply("minimum", 2, "max");
  return result;
}

// Before opset 7, a vector of slopes was for the channels.
Built PRelu(Node& node) {
  return Leaky(node[0], node.opset() < 7 && node[1].rank() == 1 ? node[1].Widen(node[0].rank() - 2)
                                                                : node[1]);
}

Value Gelu(Node& node, const Value& x) {
  const Value gate =
      node.Choice("approximate", {"none", "tanh"}) == "none"
          ? (x * (1 / std::numbers::sqrt2)).Apply("erf")
          : ((x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi)).Apply("tanh");
  return x * 0.5 * (gate + 1);
}

Built SwiGlu(Node& node) {
  const Value gate = node[0];
  Value linear = node[1];
  if (gate.rank() != linear.rank() || SurelyDiffer(gate.shape(), linear.shape()))
    return InputError("its inputs must have one shape, and are ", gate.expr()->type, " and ",
                      linear.expr()->type);
  for (int64_t axis = 0; axis < gate.rank(); ++axis)
    linear = linear.WithExtent(axis, gate.extent(axis));
  return gate * (gate * node.Real("alpha", 1)).Apply("sigmoid") * linear;
}

Value SignOf(Node& /*node*/, const Value& x) {
  return Where(0 < x, 1, x.dtype().is_float() || x.dtype().is_signed() ? Where(x < 0, -1, x) : x);
}

Value IsInf(Node& node, const Value& x) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const auto is = [&](std::string_view flag, double end) {
    return Equal(x, node.Flag(flag, true) ? end : std::nan(""));
  };
  return is("detect_positive", kInfinity) | is("detect_negative", -kInfinity);
}

}  // namespace

Converters ArithmeticConverters() {
  return {
      Direct("Add", 2, "add"),
      Direct("Sub", 2, "subtract"),
      Direct("Mul", 2, "multiply"),
      Direct("Div", 2, "divide"),
      Direct("Neg", 1, "negative"),
      Direct("Abs", 1, "abs"),
      Direct("Ceil", 1, "ceil"),
      Direct("Floor", 1, "floor"),
      Direct("Round", 1, "round"),
      Direct("Sqrt", 1, "sqrt"),
      Direct("Exp", 1, "exp"),
      Direct("Log", 1, "log"),
      Direct("Erf", 1, "erf"),
      Direct("Sin", 1, "sin"),
      Direct("Cos", 1, "cos"),
      Direct("Tan", 1, "tan"),
      Direct("Asin", 1, "asin"),
      Direct("Acos", 1, "acos"),
      Direct("Atan", 1, "atan"),
      Direct("Sinh", 1, "sinh"),
      Direct("Cosh", 1, "cosh"),
      Direct("Asinh", 1, "asinh"),
      Direct("Acosh", 1, "acosh"),
      Direct("Atanh", 1, "atanh"),
      {"Mod", 2, 2, Mod},
      {"Pow", 2, 2, Pow},
      Unary("Reciprocal", [](Node&, const Value& x) { return 1 / x; }),
      Unary("Sign", SignOf),
      Variadic("Min", "minimum"),
      Variadic("Max", "maximum"),
      {"Sum", 1, Converter::kAnyCount, InFloat32(Sum)},
      {"Mean", 1, Converter::kAnyCount, InFloat32(Mean)},

      Direct("Relu", 1, "nn.relu"),
      Direct("Sigmoid", 1, "sigmoid"),
      Direct("Tanh", 1, "tanh"),
      {"Clip", 1, 3, Clip},
      {"PRelu", 2, 2, PRelu},
      Unary("Gelu", Gelu),
      {"SwiGLU", 2, 2, InFloat32(SwiGlu)},
      Unary("HardSigmoid",
            [](Node& node, const Value& x) {
              return HardSigmoid(x, node.Real("alpha", 0.2), node.Real("beta", 0.5));
            }),
      Unary("HardSwish", [](Node&, const Value& x) { return x * HardSigmoid(x, 1.0 / 6, 0.5); }),
      Unary("LeakyRelu",
            [](Node& node, const Value& x) { return Leaky(x, node.Real("alpha", 0.01)); }),
      Unary("Elu", [](Node& node, const Value& x) { return Elu(x, node.Real("alpha", 1)); }),
      Unary("Selu",
            [](Node& node, const Value& x) {
              return Elu(x, node.Real("alpha", 1.6732632423543772)) *
                     node.Real("gamma", 1.0507009873554805);
            }),
      Unary("Softplus", [](Node&, const Value& x) { return Softplus(x); }),
      Unary("Mish", [](Node&, const Value& x) { return x * Softplus(x).Apply("tanh"); }),

      Direct("Equal", 2, "equal"),
      Direct("Less", 2, "less"),
      Direct("LessOrEqual", 2, "less_equal"),
      Direct("Greater", 2, "greater"),
      Direct("GreaterOrEqual", 2, "greater_equal"),
      Direct("And", 2, "logical_and"),
      Direct("Or", 2, "logical_or"),
      Direct("Xor", 2, "not_equal"),
      Direct("Not", 1, "logical_not"),
      Direct("IsNaN", 1, "isnan"),
      Direct("Where", 3, "where"),
      Unary("IsInf", IsInf),
      {"Cast", 1, 1, Cast},
      {"CastLike", 2, 2, Cast},

      Direct("BitwiseAnd", 2, "bitwise_and"),
      Direct("BitwiseOr", 2, "bitwise_or"),
      Direct("BitwiseXor", 2, "bitwise_xor"),
      Direct("BitwiseNot", 1, "bitwise_not"),
      {"BitShift", 2, 2, BitShift},
  };
}

}  // namespace tenon::onnx_import
