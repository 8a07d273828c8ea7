// ONNX's element-wise operators and reductions.

#include <cmath>
#include <numbers>

#include "base/formats/onnx_tensor.h"
#include "base/status.h"
#include "compiler/onnx/node.h"

namespace tenon::onnx_import {
namespace {

// An operator that is ours under another name.
Converter Direct(std::string_view op_type, int arity, std::string_view op) {
  return {op_type, arity, arity, [op](Node& node) {
            return node.build()(op, {node.inputs().begin(), node.inputs().end()});
          }};
}

Built Combine(const Node& node, std::string_view op) {
  Built result = node.input(0);
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    result = node.build()(op, {result, node.input(i)});
  }
  return result;
}

Converter Variadic(std::string_view op_type, std::string_view op) {
  return {op_type, 1, Converter::kAnyCount, [op](Node& node) { return Combine(node, op); }};
}

// A scalar of the first input's dtype.
Expr Number(const Node& node, double value) { return ops::Scalar(node.input(0)->dtype(), value); }

Built Mean(Node& node) {
  const auto count = static_cast<double>(node.inputs().size());
  return node.build()("divide", {Combine(node, "add"), Number(node, count)});
}

Built Reciprocal(Node& node) { return node.build()("divide", {Number(node, 1), node.input(0)}); }

Built Mod(Node& node) {
  if (node.input(0)->dtype().is_float()) return Unsupported("only integers are supported");
  return Combine(node, node.Int("fmod", 0) != 0 ? "mod" : "floor_mod");
}

Built Pow(Node& node) {
  const DType dtype = node.input(0)->dtype();
  if (!dtype.is_float()) return Unsupported("only a floating-point base is supported");
  return node.build()("power", {node.input(0), node.build().Cast(node.input(1), dtype)});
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
  Built result = node.input(0);
  const auto apply = [&](std::string_view op, size_t input, std::string_view attribute) {
    if (node.HasInput(input)) {
      result = node.build()(op, {result, node.input(input)});
    } else if (const auto bound = node.Find<double>(attribute)) {
      result = node.build()(op, {result, Number(node, *bound)});
    }
  };
  apply("maximum", 1, "min");
  apply("minimum", 2, "max");
  return result;
}

Built Leaky(const Node& node, const Expr& slope) {
  const ops::Builder& build = node.build();
  const Expr& x = node.input(0);
  return build("where", {build("less", {x, Number(node, 0)}), build("multiply", {x, slope}), x});
}

Built HardSigmoid(const Node& node, double alpha, double beta) {
  const ops::Builder& build = node.build();
  const Built line =
      build("add", {build("multiply", {node.input(0), Number(node, alpha)}), Number(node, beta)});
  return build("minimum", {build("nn.relu", {line}), Number(node, 1)});
}

Built HardSwish(Node& node) {
  return node.build()("multiply", {node.input(0), HardSigmoid(node, 1.0 / 6, 0.5)});
}

Built Gelu(Node& node) {
  const ops::Builder& build = node.build();
  const Expr& x = node.input(0);
  const auto times = [&](const Built& a, double b) {
    return build("multiply", {a, Number(node, b)});
  };
  const std::string approximation = node.Text("approximate", "none");
  Built gate = InputError("approximate is \"", approximation, "\"; it must be none or tanh");
  if (approximation == "none") gate = build("erf", {times(x, 1 / std::numbers::sqrt2)});
  if (approximation == "tanh") {
    const Built cube = build("multiply", {build("multiply", {x, x}), x});
    gate = build(
        "tanh", {times(build("add", {x, times(cube, 0.044715)}), std::sqrt(2 / std::numbers::pi))});
  }
  return build("multiply", {times(x, 0.5), build("add", {gate, Number(node, 1)})});
}

Converter Reduction(std::string_view op_type, std::string_view op) {
  return {op_type, 1, 2, [op](Node& node) -> Built {
            TENON_ASSIGN_OR_RETURN(const Ints axes, node.IntsFromEither("axes", 1));
            const bool keep = node.Int("keepdims", 1) != 0;
            if (node.Int("noop_with_empty_axes", 0) != 0 && axes.empty()) return node.input(0);
            // The least and greatest of bools are those of their bytes.
            const DType dtype = node.input(0)->dtype();
            const Built data = node.build().Cast(node.input(0), dtype.is_bool() ? kUInt8 : dtype);
            return node.build().Cast(node.build()(op, {data}, {{"axis", axes}, {"keepdims", keep}}),
                                     dtype);
          }};
}

}  // namespace

std::vector<Converter> ArithmeticConverters() {
  return {
      Direct("Add", 2, "add"),
      Direct("Sub", 2, "subtract"),
      Direct("Mul", 2, "multiply"),
      Direct("Div", 2, "divide"),
      Direct("Neg", 1, "negative"),
      Direct("Abs", 1, "abs"),
      Direct("Ceil", 1, "ceil"),
      Direct("Floor", 1, "floor"),
      Direct("Sqrt", 1, "sqrt"),
      Direct("Exp", 1, "exp"),
      Direct("Log", 1, "log"),
      Direct("Erf", 1, "erf"),
      {"Mod", 2, 2, Mod},
      {"Pow", 2, 2, Pow},
      {"Reciprocal", 1, 1, Reciprocal},
      Variadic("Min", "minimum"),
      Variadic("Max", "maximum"),
      Variadic("Sum", "add"),
      {"Mean", 1, Converter::kAnyCount, Mean},

      Direct("Relu", 1, "nn.relu"),
      Direct("Sigmoid", 1, "sigmoid"),
      Direct("Tanh", 1, "tanh"),
      {"Clip", 1, 3, Clip},
      {"Gelu", 1, 1, Gelu},
      {"HardSigmoid", 1, 1,
       [](Node& node) {
         return HardSigmoid(node, node.Real("alpha", 0.2), node.Real("beta", 0.5));
       }},
      {"HardSwish", 1, 1, HardSwish},
      {"LeakyRelu", 1, 1,
       [](Node& node) { return Leaky(node, Number(node, node.Real("alpha", 0.01))); }},
      {"PRelu", 2, 2, [](Node& node) { return Leaky(node, node.input(1)); }},

      Direct("Equal", 2, "equal"),
      Direct("Less", 2, "less"),
      Direct("LessOrEqual", 2, "less_equal"),
      Direct("Greater", 2, "greater"),
      Direct("GreaterOrEqual", 2, "greater_equal"),
      Direct("IsNaN", 1, "isnan"),
      Direct("And", 2, "logical_and"),
      Direct("Or", 2, "logical_or"),
      Direct("Xor", 2, "not_equal"),
      Direct("Not", 1, "logical_not"),
      Direct("Where", 3, "where"),
      {"Cast", 1, 1, Cast},
      {"CastLike", 2, 2, Cast},

      Reduction("ReduceSum", "sum"),
      Reduction("ReduceProd", "prod"),
      Reduction("ReduceMean", "mean"),
      Reduction("ReduceMin", "min"),
      Reduction("ReduceMax", "max"),
  };
}

}  // namespace tenon::onnx_import
