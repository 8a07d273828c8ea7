// ONNX's operators that combine the elements along an axis.

#include <limits>

#include "base/status.h"
#include "compiler/onnx/algorithms.h"
#include "compiler/onnx/node.h"

namespace tenon::onnx_import {
namespace {

// The axes that a node reduces.
struct Reducer {
  Value operator()(const Value& x, std::string_view op) const {
    return x.Reduce(op, axes, keeps_axes);
  }

  Ints axes;
  bool keeps_axes;
};

using Formula = std::function<Value(const Value&, const Reducer&)>;

Converter Reduction(std::string_view op_type, Formula formula) {
  const auto convert = [formula = std::move(formula)](Node& node) -> Built {
    TENON_ASSIGN_OR_RETURN(Ints axes, node.IntsFromEither("axes", 1));
    if (!node.Flag("noop_with_empty_axes") && axes.empty()) axes = AxesFrom(0, node[0].rank());
    return formula(node[0], {axes, node.Flag("keepdims", true)});
  };
  return {op_type, 1, 2, convert};
}

Converter Reduction(std::string_view op_type, std::string_view op) {
  return Reduction(op_type, [op](const Value& x, const Reducer& reduce) { return reduce(x, op); });
}

// One of several steps on real numbers. It computes halves in float32, and integers in float64.
Converter RealReduction(std::string_view op_type, Formula formula) {
  return Reduction(op_type, [formula = std::move(formula)](const Value& x, const Reducer& reduce) {
    return formula(x.dtype().is_float() ? x.Promote() : x.Cast(kFloat64), reduce).Cast(x.dtype());
  });
}

Value SumSquare(const Value& x, const Reducer& reduce) {
  const Value wide = x.Promote();
  return reduce(wide * wide, "sum").Cast(x.dtype());
}

Value LogSumExp(const Value& x, const Reducer& reduce) {
  const auto finite = [](const Value& peak) {
    return Where(peak.Apply("abs") < std::numeric_limits<double>::infinity(), peak, 0);
  };
  const Value peak = finite(x.Reduce("max", reduce.axes, /*keeps_axes=*/true));
  return reduce((x - peak).Apply("exp"), "sum").Apply("log") + reduce(peak, "max");
}

Converter Extreme(std::string_view op_type, std::string_view op) {
  return {op_type, 1, 1, [op](Node& node) {
            const int64_t axis = node.Int("axis", 0);
            const Value position = ArgExtreme(node[0], op, axis, node.Flag("select_last_index"));
            return node.Flag("keepdims", true) ? position : position.Squeeze(axis);
          }};
}

Converter Cumulative(std::string_view op_type, std::string_view op) {
  return {op_type, 2, 2, [op](Node& node) -> Built {
            TENON_ASSIGN_OR_RETURN(const int64_t axis, node.IntInput(1, 0));
            return node[0].Apply(op, {},
                                 {{"axis", axis},
                                  {"exclusive", node.Flag("exclusive")},
                                  {"reverse", node.Flag("reverse")}});
          }};
}

// An operator on each row along an axis. Before opset 13, a row was all the axes from that one on.
Converter OnRows(std::string_view op_type, Value (*formula)(const Value&, int64_t axis)) {
  const auto convert = [formula](Node& node) {
    const Value x = node[0];
    const int64_t axis = x.Axis(node.Int("axis", node.opset() >= 13 ? -1 : 1));
    if (axis == x.rank() - 1) return formula(x, -1);
    if (node.opset() >= 13) return formula(x, axis);
    return formula(AsMatrix(x, axis), -1).Reshape(x.shape());
  };
  return {op_type, 1, 1, convert};
}

Value Softmax(const Value& x, int64_t axis) { return x.Apply("nn.softmax", {}, {{"axis", axis}}); }

Value LogSoftmax(const Value& x, int64_t axis) {
  return x.Apply("nn.log_softmax", {}, {{"axis", axis}});
}

Value Hardmax(const Value& x, int64_t axis) {
  return Equal(x.composer().Ramp(x.extent(axis)).Widen(x.rank() - 1 - x.Axis(axis)),
               ArgExtreme(x, "max", axis))
      .Cast(x.dtype());
}

}  // namespace

Converters ReductionConverters() {
  return {
      Reduction("ReduceSum", "sum"),
      Reduction("ReduceProd", "prod"),
      Reduction("ReduceMean", "mean"),
      Reduction("ReduceMin", "min"),
      Reduction("ReduceMax", "max"),
      Reduction("ReduceL1", [](const Value& x,
                               const Reducer& reduce) { return reduce(x.Apply("abs"), "sum"); }),
      Reduction("ReduceSumSquare", SumSquare),
      RealReduction(
          "ReduceL2",
          [](const Value& x, const Reducer& reduce) { return SumSquare(x, reduce).Apply("sqrt"); }),
      RealReduction(
          "ReduceLogSum",
          [](const Value& x, const Reducer& reduce) { return reduce(x, "sum").Apply("log"); }),
      RealReduction("ReduceLogSumExp", LogSumExp),
      Extreme("ArgMin", "min"),
      Extreme("ArgMax", "max"),
      Cumulative("CumSum", "cumsum"),
      Cumulative("CumProd", "cumprod"),
      OnRows("Softmax", Softmax),
      OnRows("LogSoftmax", LogSoftmax),
      OnRows("Hardmax", Hardmax),
  };
}

}  // namespace tenon::onnx_import
