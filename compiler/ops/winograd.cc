#include "compiler/ops/winograd.h"

#include <cmath>
#include <numbers>

#include "base/status.h"
#include "compiler/ops/registry.h"

namespace tenon::ops {
namespace {

using loop::Expr;
using loop::Exprs;
using Numbers = std::vector<double>;

// Infinity is one more. These round several times less than the customary 0, ±1 and ±2.
Numbers FinitePoints(int64_t side) {
  constexpr double kRoot = std::numbers::sqrt2;
  return side == 2 ? Numbers{0, 1, -1} : Numbers{0, kRoot / 2, -kRoot / 2, kRoot, -kRoot};
}

// The first `count` coefficients, from the lowest, of the polynomial that has these roots.
Numbers PolynomialWith(const Numbers& roots, int64_t count) {
  Numbers coefficients(count);
  coefficients[0] = 1;
  for (const double root : roots) {
    for (int64_t i = count - 1; i >= 0; --i)
      coefficients[i] = (i > 0 ? coefficients[i - 1] : 0) - root * coefficients[i];
  }
  // What cancels must be exactly 0, so that it costs nothing.
  for (double& each : coefficients) each = std::abs(each) < 1e-9 ? 0 : each;
  return coefficients;
}

// The coefficient of a point in Lagrange's interpolation.
double ScaleOf(double point, const Numbers& others) {
  double product = 1;
  for (const double other : others) product *= point - other;
  return 1 / product;
}

// The result's height or width.
Expr Outputs(const Exprs& data, const graph::Ints& padding, int axis) {
  return data[1 + axis] + (padding[axis] + padding[2 + axis] - (Winograd::kTaps - 1));
}

absl::StatusOr<graph::SymbolicType> Infer(const graph::TypeQuery& query) {
  const graph::SymbolicType& data = query.arguments[0];
  const graph::Ints& padding = query.attributes.List("padding");
  for (const int axis : {0, 1}) {
    TENON_RETURN_IF_ERROR(query.Require(Lt(0, Outputs(data.shape, padding, axis)),
                                        "its window is larger than its padded image"));
  }
  return graph::SymbolicType{data.dtype,
                             {data.shape[0], Outputs(data.shape, padding, 0),
                              Outputs(data.shape, padding, 1), query.attributes.Int("columns")}};
}

// The convolution that the method stands for. The CPU's back end builds its own loops.
te::Tensor Compute(const graph::ComputeQuery& query) {
  const WinogradOperands operands(query.arguments, query.attributes);
  return te::Reduce(query.name, query.shape, te::Reducer::kSum,
                    {Winograd::kTaps, Winograd::kTaps, operands.data->shape[3]},
                    [&](const Exprs& i, const Exprs& k) {
                      return operands.Input({i[0], 0, 0}, i[1] + k[0], i[2] + k[1], k[2]) *
                             operands.taps({i[3], k[2], k[0], k[1]});
                    });
}

}  // namespace

Winograd::Winograd(int64_t side)
    : side(side),
      span(side + kTaps - 1),
      weight(span, Numbers(kTaps)),
      output(side, Numbers(span)) {
  const Numbers points = FinitePoints(side);
  for (size_t i = 0; i < points.size(); ++i) {
    Numbers others = points;
    std::erase(others, points[i]);
    input.push_back(PolynomialWith(others, span));
    for (int64_t tap = 0; tap < kTaps; ++tap)
      weight[i][tap] = std::pow(points[i], tap) * ScaleOf(points[i], others);
    for (int64_t row = 0; row < side; ++row) output[row][i] = std::pow(points[i], row);
  }
  // A polynomial's value at infinity is its highest coefficient.
  input.push_back(PolynomialWith(points, span));
  weight.back().back() = 1;
  output.back().back() = 1;
}

WinogradOperands::WinogradOperands(const te::Tensors& arguments,
                                   const graph::Attributes& attributes)
    : transforms(attributes.Int("side")),
      data(arguments[0]),
      panels(arguments[1]),
      taps(arguments[2]),
      gains(arguments[3]),
      plain_panels(arguments.size() > 4 ? std::optional(arguments[4]) : std::nullopt),
      few_pixels(attributes.Int("few_pixels")),
      padding(attributes.List("padding")),
      tiles({data->shape[0]}) {
  for (const int axis : {0, 1}) {
    tiles.push_back(CeilDiv(Outputs(data->shape, padding, axis), transforms.side));
  }
}

Expr WinogradOperands::Input(const Exprs& tile, const Expr& row, const Expr& column,
                             const Expr& channel) const {
  const Expr y = tile[1] * transforms.side + row - padding[0];
  const Expr x = tile[2] * transforms.side + column - padding[1];
  return IfThenElse(And(InRange(y, data->shape[1]), InRange(x, data->shape[2])),
                    data({tile[0], y, x, channel}), loop::Constant(data->dtype, 0));
}

Expr WinogradOperands::Weight(const Expr& point, const Expr& input, const Expr& output) const {
  const Expr& width = panels->shape[3];
  return panels({point, FloorDiv(output, width), input, FloorMod(output, width)});
}

std::vector<graph::Op> WinogradOps() {
  const graph::Op plain = {
      .name = kWinogradConv,
      .arity = 4,
      .fusion = graph::Fusion::kPacked,
      .role = graph::Role::kWinograd,
      .attributes = {{"side", 0, true},
                     {"padding", graph::Ints(), true},
                     {"columns", 0, true},
                     {"few_pixels", 0}},
      .infer = Infer,
      .compute = Compute,
      .internal = true,
  };
  graph::Op either = plain;
  either.name = kWinogradOrDirectConv;
  ++either.arity;
  return {plain, either};
}

}  // namespace tenon::ops
