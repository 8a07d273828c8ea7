#include "compiler/backends/cpu/passes/winograd.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/status.h"
#include "compiler/backends/cpu/strategies/winograd_plain.h"
#include "compiler/loop/fold.h"
#include "compiler/ops/window.h"
#include "compiler/ops/winograd.h"

namespace tenon::backends {
namespace {

using graph::Ints;
using ops::Winograd;

constexpr int64_t kTaps = Winograd::kTaps;

// Costs are counted in the multiplications that a core does in the same time. Memory does not get
// faster with wider vectors.
double FetchCost(const CpuModel& cpu) {  // Of one weight.
  return std::max(16.0, 1.75 * static_cast<double>(cpu.Lanes(kFloat32)));
}
constexpr double kTransformCost = 16;  // Of one channel of one point.
// Of one point of a plain weight, each time that a register tile needs it.
constexpr double kWeightTransformCost = 1.75;

// An image with fewer pixels than this, for each time that its weights have grown, is summed
// directly.
constexpr int64_t kFewPixelsPerWeight = 16;

// The method rounds more and has more weights, so it must win clearly.
constexpr double kMargin = 0.85;

// The panels of a matrix for each point, from those of a matrix for each tap.
ops::Built TransformWeights(const ops::Builder& build, const graph::Expr& panels, int64_t side) {
  const Winograd transforms(side);
  std::vector<double> shares;  // Of each tap in each point.
  for (const auto& down : transforms.weight) {
    for (const auto& across : transforms.weight) {
      for (int64_t tap = 0; tap < kTaps * kTaps; ++tap)
        shares.push_back(down[tap / kTaps] * across[tap % kTaps]);
    }
  }
  const graph::Expr matrix = graph::MakeLiteral(
      Tensor::FromDoubles({panels->dtype(), {transforms.points(), kTaps * kTaps}}, shares));
  Shape shape = panels->shape();
  const ops::Built taps = build.Reshape(panels, {shape[0], shape[1] * shape[2] * shape[3]});
  shape[0] = transforms.points();
  return build.Reshape(build("matmul", {matrix, taps}), shape);
}

// See ops::WinogradOperands::gains. But for that of the taps, the axes of `panels` are [panel,
// input, output within the panel].
ops::Built Gains(const ops::Builder& build, const ops::Built& panels, int64_t tap_axis) {
  const ops::Built largest = build("max", {build("abs", {panels})}, {{"axis", Ints{tap_axis}}});
  const ops::Built of_filter =
      build("maximum", {build("max", {largest}, {{"axis", Ints{1}}, {"keepdims", true}}),
                        ops::Scalar(kFloat32, std::numeric_limits<float>::min())});
  return build("max", {build("divide", {largest, of_filter})}, {{"axis", Ints{0, 2}}});
}

}  // namespace

std::optional<WinogradMethod> ChooseWinograd(const graph::Expr& convolution, const CpuModel& cpu,
                                             int64_t group, Knobs& knobs) {
  const graph::Extents image = convolution->operands[0]->extents();
  const Shape& hwio = convolution->operands[1]->shape();
  const graph::Attributes& attributes = convolution->attributes();
  if (convolution->dtype() != kFloat32 || hwio[0] != kTaps || hwio[1] != kTaps ||
      attributes.Int("groups") != 1 || attributes.List("strides") != Ints{1, 1} ||
      attributes.List("dilation") != Ints{1, 1}) {
    return std::nullopt;
  }
  const Ints padding = ops::PaddingOf(attributes);
  const auto tiles_of = [&](int64_t side) {
    const auto along = [&](int axis) {
      const int64_t outputs = std::max<int64_t>(
          image[1 + axis].typical() + padding[axis] + padding[2 + axis] - (kTaps - 1), 1);
      return static_cast<double>(loop::CeilDivide(outputs, side));
    };
    return static_cast<double>(std::max<int64_t>(image[0].typical(), 1)) * along(0) * along(1);
  };
  const auto inputs = static_cast<double>(hwio[2]);
  const auto outputs = static_cast<double>(hwio[3]);

  const double fetch = FetchCost(cpu);

  int64_t best = 0;
  std::vector<int64_t> algorithms = {0};
  double least = kMargin * kTaps * kTaps * inputs * outputs * std::max(tiles_of(1), fetch) /
                 static_cast<double>(group);
  for (int64_t side = 2; side <= cpu.winograd_side; side += 2) {
    const double tiles = tiles_of(side);
    const auto points = static_cast<double>(Winograd(side).points());
    const auto consider = [&](int64_t algorithm, double for_each_weight) {
      algorithms.push_back(algorithm);
      const double cost =
          inputs * outputs * for_each_weight + (inputs + outputs) * points * tiles * kTransformCost;
      if (cost >= least) return;
      best = algorithm;
      least = cost;
    };
    // Beside weights of half the size, the method's must at least be used more often than fetched.
    if (group > 1 && tiles <= fetch) continue;
    consider(side, points * std::max(tiles, fetch));
    const auto at_once = static_cast<double>(TilesWithPlainWeights(Winograd(side), cpu));
    if (at_once < 4 || HasOpenExtent(convolution->type)) continue;
    const double work = points * (tiles + std::ceil(tiles / at_once) * kWeightTransformCost);
    consider(side + 1, std::max(work, kTaps * kTaps * fetch));
  }
  best = knobs.Choose("algorithm", best, algorithms);
  if (best == 0) return std::nullopt;
  return WinogradMethod{.side = best / 2 * 2, .has_plain_weights = best % 2 == 1};
}

ops::Built ConvolveByWinograd(const graph::Expr& convolution, const WinogradMethod& method,
                              const CpuModel& cpu) {
  const ops::Builder build(convolution->origin);
  const int64_t side = method.side;
  const Shape& hwio = convolution->operands[1]->shape();
  const ops::Built taps =
      build.Reshape(convolution->operands[1], {kTaps * kTaps, hwio[2], hwio[3]});
  const auto panels_of = [&](const ops::Built& matrices, int64_t width) {
    return build("packed.panels", {matrices}, {{"width", width}});
  };
  const int64_t width = cpu.PanelWidth(kFloat32, hwio[3]);
  const ops::Built oihw = build.Transpose(convolution->operands[1], {3, 2, 0, 1});
  // OIHW is how models store weights, so the plain ones stay in their file and need no copy.
  std::vector<ops::Built> operands = {convolution->operands[0], graph::Expr(), oihw, graph::Expr()};
  if (method.has_plain_weights) {
    const int64_t lanes = cpu.Lanes(kFloat32);
    operands[1] = panels_of(
        build.Transpose(build.Reshape(oihw, {hwio[3], hwio[2] * kTaps * kTaps}), {1, 0}), lanes);
    const Shape apart = {loop::CeilDivide(hwio[3], lanes), hwio[2], kTaps * kTaps, lanes};
    operands[3] = Gains(build, build.Reshape(operands[1], apart), 2);
  } else {
    TENON_ASSIGN_OR_RETURN(const graph::Expr panels, panels_of(taps, width));
    operands[1] = TransformWeights(build, panels, side);
    operands[3] = Gains(build, panels, 0);
  }
  graph::Attributes attributes = {{"side", side},
                                  {"padding", ops::PaddingOf(convolution->attributes())},
                                  {"columns", convolution->shape().back()}};
  // An image that turns out to be small would wait for weights that it hardly uses.
  const int64_t points = Winograd(side).points();
  if ((convolution->shape()[1] == kOpenExtent || convolution->shape()[2] == kOpenExtent) &&
      points * hwio[2] * hwio[3] * kFloat32.bytes() > cpu.l2_bytes) {
    operands.push_back(panels_of(build.Reshape(taps, {kTaps * kTaps * hwio[2], hwio[3]}), width));
    attributes["few_pixels"] = points * kFewPixelsPerWeight / (kTaps * kTaps);
    return build(ops::kWinogradOrDirectConv, operands, attributes);
  }
  return build(ops::kWinogradConv, operands, attributes);
}

}  // namespace tenon::backends
