// ONNX's normalisations.

#include "compiler/onnx/layers.h"

#include <algorithm>
#include <ranges>

#include "base/status.h"
#include "compiler/loop/fold.h"
#include "compiler/onnx/node.h"
#include "compiler/ops/shapes.h"

namespace tenon::onnx_import {
namespace {

// How many terms one float32 accumulator adds up, roughly. A sum along the last axis is spread over
// the lanes of several vectors.
double RunLength(const Value& x, const Ints& axes) {
  constexpr int64_t kLanes = 32;
  Extent terms = 1;
  for (const int64_t axis : axes) terms = terms * x.extent(axis);
  return (axes == Ints{x.rank() - 1} ? terms / kLanes : terms).most();
}

// A longer run loses the spread of terms that lie far from zero.
constexpr int64_t kLongRun = 512;
// A longer run loses small terms wherever they lie.
constexpr int64_t kVeryLongRun = 65'536;

// It keeps its axes.
Value MeanOf(Value x, const Ints& axes) {
  if (RunLength(x, axes) <= kVeryLongRun) return x.Reduce("mean", axes, true);
  for (const int64_t axis : std::views::reverse(axes)) x = x.Reduce("mean", {axis}, true);
  return x;
}

// The mean of a few elements, which are spread over each axis that is not open.
Value RoughMeanOf(Value x, const Ints& axes) {
  constexpr int64_t kSamples = 4;
  for (const int64_t axis : axes) {
    const std::optional<int64_t> extent = x.extent(axis).constant();
    x = extent ? x.Slice(axis, 0, *extent, loop::CeilDivide(*extent, kSamples))
               : x.Slice(axis, 0, kSamples);
  }
  return x.Reduce("mean", axes, true);
}

struct Moments {
  Value mean;
  Value centred;
  Value variance;
};

// Data may lie far from zero. So the variance is that of the centred data, where the mean square
// less the squared mean would cancel; and a long sum is of the differences from a rough mean.
Moments MomentsOf(const Value& x, const Ints& axes) {
  if (RunLength(x, axes) <= kLongRun) {
    const Value mean = MeanOf(x, axes);
    const Value centred = x - mean;
    return {mean, centred, MeanOf(centred * centred, axes)};
  }
  const Value rough = RoughMeanOf(x, axes);
  const Value mean = rough + MeanOf(x - rough, axes);
  // It is subtracted twice, so that each result fuses with its reader and neither is stored.
  const Value deviations = x - mean;
  return {mean, x - mean, MeanOf(deviations * deviations, axes)};
}

Value Deviation(Node& node, const Value& variance) {
  return (variance + node.Real("epsilon", 1e-5)).Apply("sqrt");
}

Value InverseDeviation(Node& node, const Value& variance) { return 1 / Deviation(node, variance); }

Built BatchNormalization(Node& node) {
  const bool trains = node.Flag("training_mode") || (node.opset() < 7 && !node.Flag("is_test"));
  const double momentum = node.Real("momentum", 0.9);
  const Value x = node[0].Promote();
  // With spatial=0, each element of a sample has parameters of its own.
  const bool is_spatial = node.Flag("spatial", true) || node[1].count() == x.extent(1);
  const auto spread = [&](const Value& values) {
    return is_spatial ? PerChannel(values, x)
                      : values.Reshape({x.shape().begin() + 1, x.shape().end()});
  };
  TENON_RETURN_IF_ERROR(node.status());
  const auto parameter = [&](size_t input) { return node[input].Cast(x.dtype()); };
  if (!trains) {
    // One scale and one shift, which FoldScales can move into a convolution.
    const Value scale = parameter(1) / Deviation(node, parameter(4));
    return (x * spread(scale) + spread(parameter(2) - parameter(3) * scale)).Cast(node[0].dtype());
  }
  Ints axes = is_spatial ? AxesFrom(2, x.rank()) : Ints();
  axes.insert(axes.begin(), 0);
  const Moments moments = MomentsOf(x, axes);
  const Value y = moments.centred * (spread(parameter(1)) / Deviation(node, moments.variance)) +
                  spread(parameter(2));
  const auto running = [&](size_t past, const Value& now) {
    return (parameter(past) * momentum + now.Reshape(node[past].shape()) * (1 - momentum))
        .Cast(node[past].dtype());
  };
  return Outputs({y.Cast(node[0].dtype()), running(3, moments.mean), running(4, moments.variance)});
}

Built LayerNormalization(Node& node) {
  if (node.Int("stash_type", 1) != 1) return Unsupported("only stash_type=1 is supported");
  const DType dtype = node[0].dtype();
  node.PromoteInputs();
  const Value x = node[0];
  const Moments moments = MomentsOf(x, AxesFrom(x.Axis(node.Int("axis", -1)), x.rank()));
  const Value inverse = InverseDeviation(node, moments.variance);
  const Value y = moments.centred * inverse * node[1];
  return Outputs({(node.HasInput(2) ? y + node[2] : y).Cast(dtype), moments.mean.Cast(kFloat32),
                  inverse.Cast(kFloat32)});
}

Built GroupNormalization(Node& node) {
  node.Ignore("stash_type");  // The moments are in float32 at least.
  const Value x = node[0];
  const int64_t groups = node.Int("num_groups", 0);
  if (x.rank() < 2) return InputError("its input has no channel axis");
  if (groups < 1 || SurelyDiffer(x.extent(1) % groups, 0))
    return InputError("its num_groups must divide its ", x.extent(1), " channels");
  const Extent size = x.extent(1) / groups;
  const Extent places = Product(std::span(x.shape()).subspan(2));
  const Moments moments = MomentsOf(x.Reshape({x.extent(0), groups, size * places}), {2});
  const Value centred = x.Reshape({x.extent(0), groups, size, places}) - moments.mean.Widen(1);
  // Before opset 21, a parameter was for a whole group.
  const auto parameter = [&](const Value& values) {
    const bool is_shared = node.opset() < 21 && values.count() == groups;
    return values.Reshape({groups, is_shared ? 1 : size}).Widen(1);
  };
  return (centred * (InverseDeviation(node, moments.variance).Widen(1) * parameter(node[1])) +
          parameter(node[2]))
      .Reshape(x.shape());
}

Built MeanVarianceNormalization(Node& node) {
  const Value x = node[0];
  TENON_ASSIGN_OR_RETURN(const Ints axes, ops::NormalAxes(node.List("axes", {0, 2, 3}), x.rank()));
  const Moments moments = MomentsOf(x, axes.empty() ? AxesFrom(0, x.rank()) : axes);
  return moments.centred / (moments.variance.Apply("sqrt") + node.Real("epsilon", 1e-9));
}

Built InstanceNormalization(Node& node) {
  const Value x = node[0];
  const Moments moments = MomentsOf(x, AxesFrom(2, x.rank()));
  return moments.centred * InverseDeviation(node, moments.variance) * PerChannel(node[1], x) +
         PerChannel(node[2], x);
}

Built LpNormalization(Node& node) {
  const Value x = node[0];
  const int64_t p = node.Int("p", 2);
  if (p != 1 && p != 2) return InputError("its p must be 1 or 2");
  const Value sum =
      (p == 1 ? x.Apply("abs") : x * x).Reduce("sum", {node.Int("axis", -1)}, /*keeps_axes=*/true);
  return Where(Equal(sum, 0), 0, x / (p == 1 ? sum : sum.Apply("sqrt")));
}

Built Lrn(Node& node) {
  const Value x = node[0];
  const int64_t size = node.Int("size", 0);
  if (size < 1) return InputError("its size must be positive");
  const Value neighbours = (x * x)
                               .Pad(1, (size - 1) / 2, size / 2)
                               .Take(1, node.Ramp(size).Widen(1) + node.Ramp(x.extent(1)));
  return x / Apply("power",
                   neighbours.Reduce("sum", {1}) * (node.Real("alpha", 1e-4) / Real(size)) +
                       node.Real("bias", 1),
                   node.Real("beta", 0.75));
}

}  // namespace

Converters LayerConverters() {
  return {
      {"BatchNormalization", 5, 5, BatchNormalization},
      {"LayerNormalization", 2, 3, LayerNormalization},
      {"GroupNormalization", 3, 3, InFloat32(GroupNormalization)},
      {"InstanceNormalization", 3, 3, InFloat32(InstanceNormalization)},
      {"MeanVarianceNormalization", 1, 1, InFloat32(MeanVarianceNormalization)},
      {"LpNormalization", 1, 1, InFloat32(LpNormalization)},
      {"LRN", 1, 1, InFloat32(Lrn)},
  };
}

}  // namespace tenon::onnx_import
