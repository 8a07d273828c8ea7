#include "compiler/backends/cpu/passes/winograd.h"

#include <algorithm>
#include <limits>

#include "compiler/loop/fold.h"
#include "compiler/ops/window.h"
#include "compiler/ops/winograd.h"

namespace tenon::backends {
namespace {

using graph::Ints;
using ops::Winograd;

constexpr int64_t kTaps = Winograd::kTaps;

// Costs are counted in the multiplications that a core does in the same time.
constexpr double kFetchCost = 16;      // To fetch one weight from memory.
constexpr double kTransformCost = 16;  // To transform one channel of one point.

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

// See ops::WinogradOperands::gains.
ops::Built Gains(const ops::Builder& build, const graph::Expr& panels) {
  // The axes are [panel, input, output within the panel].
  const ops::Built largest = build("max", {build("abs", {panels})}, {{"axis", Ints{0}}});
  const ops::Built of_filter =
      build("maximum", {build("max", {largest}, {{"axis", Ints{1}}, {"keepdims", true}}),
                        ops::Scalar(panels->dtype(), std::numeric_limits<float>::min())});
  return build("max", {build("divide", {largest, of_filter})}, {{"axis", Ints{0, 2}}});
}

}  // namespace

int64_t WinogradSide(const graph::Expr& convolution, const CpuModel& cpu, int64_t group) {
  const graph::Extents image = convolution->operands[0]->extents();
  const Shape& hwio = convolution->operands[1]->shape();
  const graph::Attributes& attributes = convolution->attributes();
  if (convolution->dtype() != kFloat32 || hwio[0] != kTaps || hwio[1] != kTaps ||
      attributes.Int("groups") != 1 || attributes.List("strides") != Ints{1, 1} ||
      attributes.List("dilation") != Ints{1, 1}) {
    return 0;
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

  int64_t best = 0;
  double least = kMargin * kTaps * kTaps * inputs * outputs * std::max(tiles_of(1), kFetchCost) /
                 static_cast<double>(group);
  for (int64_t side = 2; side <= cpu.winograd_side; side += 2) {
    const double tiles = tiles_of(side);
    // Beside weights of half the size, the method's must at least be used more often than fetched.
    if (group > 1 && tiles <= kFetchCost) continue;
    const double cost = static_cast<double>(Winograd(side).points()) *
                        (inputs * outputs * std::max(tiles, kFetchCost) +
                         (inputs + outputs) * tiles * kTransformCost);
    if (cost >= least) continue;
    best = side;
    least = cost;
  }
  return best;
}

ops::Built ConvolveByWinograd(const graph::Expr& convolution, const graph::Expr& panels,
                              int64_t side, const CpuModel& cpu) {
  const ops::Builder build(convolution->origin);
  // OIHW is how models store weights, so the plain ones stay in their file and need no copy.
  std::vector<ops::Built> operands = {
      convolution->operands[0], TransformWeights(build, panels, side),
      build.Transpose(convolution->operands[1], {3, 2, 0, 1}), Gains(build, panels)};
  graph::Attributes attributes = {{"side", side},
                                  {"padding", ops::PaddingOf(convolution->attributes())},
                                  {"columns", convolution->shape().back()}};
  // An image that turns out to be small would wait for weights that it hardly uses.
  const Shape& hwio = convolution->operands[1]->shape();
  const int64_t points = Winograd(side).points();
  if ((convolution->shape()[1] == kOpenExtent || convolution->shape()[2] == kOpenExtent) &&
      points * hwio[2] * hwio[3] * kFloat32.bytes() > cpu.l2_bytes) {
    const ops::Built matrix =
        build.Reshape(convolution->operands[1], {kTaps * kTaps * hwio[2], hwio[3]});
    operands.push_back(build("packed.panels", {matrix}, {{"width", panels->shape().back()}}));
    attributes["few_pixels"] = points * static_cast<int64_t>(kFetchCost) / (kTaps * kTaps);
    return build(ops::kWinogradOrDirectConv, operands, attributes);
  }
  return build(ops::kWinogradConv, operands, attributes);
}

}  // namespace tenon::backends
