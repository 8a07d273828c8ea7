#include "compiler/onnx/resize.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/ops/shapes.h"

namespace tenon::onnx_import {
namespace {

using Reals = std::vector<double>;

struct Settings {
  explicit Settings(Node& node)
      : mode(node.Choice("mode", {"nearest", "linear", "cubic"})),
        coordinates(node.opset() < 11
                        ? "asymmetric"
                        : node.Choice("coordinate_transformation_mode",
                                      {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                       "align_corners", "asymmetric", "tf_half_pixel_for_nn",
                                       "tf_crop_and_resize"})),
        rounding(node.opset() < 11
                     ? "by_scale"
                     : node.Choice("nearest_mode",
                                   {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        cubic(node.Real("cubic_coeff_a", -0.75)),
        beyond(node.Real("extrapolation_value", 0)),
        excludes_outside(node.Flag("exclude_outside")),
        antialiases(node.Flag("antialias")) {}

  bool crops() const { return coordinates == "tf_crop_and_resize"; }

  std::string mode;
  std::string coordinates;
  std::string rounding;  // Before opset 11, up where an axis shrinks and down where it grows.
  double cubic;
  double beyond;
  bool excludes_outside;
  bool antialiases;
};

// Its numbers are float64 scalars, which fold to constants where the shapes are static.
struct Stretch {
  int64_t axis;
  Extent from;
  Extent to;
  Value length;  // `to`, before it was rounded.
  Value begin;   // Of a crop, as shares.
  Value end;
};

// Where in the input each place of the output is.
Value SourcesOf(const Stretch& stretch, const Settings& settings) {
  const std::string& mode = settings.coordinates;
  const Value& length = stretch.length;
  const Value x = length.composer().Ramp(stretch.to).Cast(kFloat64);
  const Value from = length.Like(stretch.from);
  // Which place is nearest may hang on the last bit. A scale is a float32, and exporters count on a
  // quotient in that: 7 / 0.7 is 10.
  const auto unscaled = [&](const Value& position) {
    const Value quotient = position * from / length;
    return settings.mode == "nearest" ? quotient.Cast(kFloat32).Cast(kFloat64) : quotient;
  };
  if (mode == "asymmetric") return unscaled(x);
  if (mode == "tf_half_pixel_for_nn") return unscaled(x + 0.5);
  // These two put the output's last place, which is a whole number, on the input's or the crop's.
  const Value last = length.Like(stretch.to - 1);
  if (mode == "align_corners") return Where(Equal(last, 0), 0, x * (from - 1) / last);
  if (mode == "tf_crop_and_resize") {
    const Value span = (stretch.end - stretch.begin) * (from - 1);
    return (from - 1) * stretch.begin + Where(Equal(last, 0), span / 2, span * x / last);
  }
  const Value centred = unscaled(x + 0.5) - 0.5;
  if (mode == "pytorch_half_pixel") return Where(Equal(last, 0), 0, centred);
  return mode == "half_pixel" ? centred : centred + from / 2 * (1 - stretch.to / length);
}

Value Nearest(const Value& x, const Stretch& stretch, const std::string& rounding) {
  if (rounding == "by_scale")
    return Where(stretch.length < stretch.from, x.Apply("ceil"), x.Apply("floor"));
  if (rounding == "floor" || rounding == "ceil") return x.Apply(rounding);
  return rounding == "round_prefer_floor" ? (x - 0.5).Apply("ceil") : (x + 0.5).Apply("floor");
}

Value WeightAt(const Value& distance, const Settings& settings) {
  const Value d = distance.Apply("abs");
  const double a = settings.cubic;
  if (settings.mode == "linear") return Max(1 - d, 0);
  return Where(d <= 1, (d * (a + 2) - (a + 3)) * d * d + 1,
               Where(d < 2, (((d - 5) * d + 8) * d - 4) * a, 0));
}

Value Interpolate(const Value& x, const Stretch& stretch, const Value& sources,
                  const Settings& settings) {
  Composer& composer = x.composer();
  if (settings.mode == "nearest" || stretch.to == 0)
    return x.Take(stretch.axis, Nearest(sources, stretch, settings.rounding).Cast(kInt64));
  const Value squeeze =
      settings.antialiases ? Min(stretch.length / stretch.from, 1) : sources.Like(1);
  const Value radius = ((settings.mode == "linear" ? 1 : 2) / squeeze).Apply("ceil");
  const Extent taps = (radius * 2).Cast(kInt64).AsExtent();
  if (taps.least() * stretch.to.least() > Composer::kMaxTable)
    return composer.Keep(Unsupported("its filter is too large"));
  const Value positions =
      sources.Apply("floor") + 1 - radius + composer.Ramp(taps).Widen(1).Cast(kFloat64);
  Value weights = WeightAt((positions - sources) * squeeze, settings);
  if (settings.excludes_outside)
    weights = Where((0 <= positions) & (positions < stretch.from), weights, 0);
  const Value total = weights.Reduce("sum", {0});
  const Value factors = Where(Equal(total, 0), weights, weights / total).Cast(x.dtype());
  const Value indices = positions.Cast(kInt64);
  const int64_t after = x.rank() - 1 - stretch.axis;
  if (taps != 2)
    return (x.Take(stretch.axis, indices) * factors.Widen(after)).Reduce("sum", {stretch.axis});
  // With no further axis, the image may stay channels-last.
  const auto tap = [&](int64_t i) {
    return x.Take(stretch.axis, indices.At(0, i)) * factors.At(0, i).Widen(after);
  };
  return tap(0) + tap(1);
}

// An input's elements as float64 scalars, which are constants where they can be.
Values ScalarsOf(Node& node, size_t index) {
  if (!node.HasInput(index)) return {};
  Values scalars;
  if (const absl::StatusOr<std::vector<double>> known = node.RealsInput(index); known.ok()) {
    for (const double number : *known) scalars.push_back(node.Scalar(kFloat64, number));
    return scalars;
  }
  for (int64_t i = 0; i < std::min(node[index].FixedExtent(0), 2 * kMaxRank); ++i) {
    const Value scalar = node[index].At(0, i).Cast(kFloat64);
    const std::optional<Tensor> constant = node.extents().ConstantOf(scalar.expr());
    scalars.push_back(constant ? node.Keep(graph::MakeLiteral(*constant)) : scalar);
  }
  return scalars;
}

// The scale that keeps the aspect ratio, and puts the result within the sizes or around them.
Value CommonScale(const Value& x, const Ints& axes, const Extents& sizes, bool is_within) {
  Values ratios;
  for (size_t i = 0; i < sizes.size(); ++i)
    ratios.push_back(x.composer().Integer(sizes[i]).Cast(kFloat64) / x.extent(axes[i]));
  return Stack(ratios, 0).Reduce(is_within ? "min" : "max", {0});
}

// Of the axes that change.
absl::StatusOr<std::vector<Stretch>> ReadStretches(Node& node, const Settings& settings) {
  const Value x = node[0];
  TENON_ASSIGN_OR_RETURN(const Ints axes,
                         ops::NormalAxes(node.List("axes", AxesFrom(0, x.rank())), x.rank()));
  Values scales = ScalarsOf(node, node.opset() < 11 ? 1 : 2);
  if (node.opset() < 9) {
    for (const double scale : node.Find<Reals>("scales").value_or(Reals()))
      scales.push_back(node.Scalar(kFloat64, scale));
  }
  const Extents sizes = node.HasInput(3) ? node[3].AsExtents() : Extents();
  const Values crop = settings.crops() ? ScalarsOf(node, 1) : Values();
  const size_t count = axes.size();
  TENON_RETURN_IF_ERROR(node.status());
  if (scales.size() + sizes.size() != count || (!scales.empty() && !sizes.empty()) ||
      (settings.crops() && crop.size() != 2 * count) ||
      !std::ranges::all_of(crop, [](const Value& share) {
        return std::isfinite(graph::ScalarOf(share.expr()).value_or(0));
      })) {
    return InputError("it needs either a scale or a size for each of ", count,
                      " axes, and two ends of a crop");
  }
  const std::string policy =
      node.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const Value one = node.Scalar(kFloat64, 1);
  std::vector<Stretch> stretches;
  for (size_t i = 0; i < count; ++i) {
    Stretch stretch{axes[i], x.extent(axes[i]), 0, one, one.Like(0), one};
    if (settings.crops())
      std::tie(stretch.begin, stretch.end) = std::pair(crop[i], crop[count + i]);
    bool keeps_length = false;
    if (sizes.empty()) {
      stretch.length = scales[i] * stretch.from;
      keeps_length = graph::ScalarOf(scales[i].expr()) == 1;
    } else if (policy == "stretch") {
      stretch.length = one.Like(sizes[i]);
      keeps_length = sizes[i] == stretch.from;
    } else {
      stretch.length = CommonScale(x, axes, sizes, policy == "not_larger") * stretch.from;
    }
    const std::optional<double> length = graph::ScalarOf(stretch.length.expr());
    if (length && !(*length >= 0 && *length <= Composer::kMaxTable))
      return Unsupported("axis ", axes[i], " cannot get an extent of ", *length);
    if (keeps_length && graph::ScalarOf(stretch.begin.expr()) == 0 &&
        graph::ScalarOf(stretch.end.expr()) == 1)
      continue;
    // Exporters count on a product in float32: 10 * 0.7 is 7.
    const Value rounded = sizes.empty() ? stretch.length.Cast(kFloat32) : stretch.length + 0.5;
    stretch.to = !sizes.empty() && policy == "stretch"
                     ? sizes[i]
                     : rounded.Apply("floor").Cast(kInt64).AsExtent();
    if (stretch.from == 0 && stretch.to.least() > 0)
      return InputError("axis ", axes[i], " is empty");
    stretches.push_back(stretch);
  }
  return stretches;
}

}  // namespace

Built Resize(Node& node) {
  const Settings settings(node);
  TENON_ASSIGN_OR_RETURN(std::vector<Stretch> stretches, ReadStretches(node, settings));
  // Picking along the last axis is slowest, so that is done while the tensor is small.
  if (!stretches.empty() && stretches.back().to.typical() > stretches.back().from.typical())
    std::ranges::reverse(stretches);
  const DType dtype = node[0].dtype();
  const bool blends = settings.mode != "nearest";
  const bool rounds = blends && !dtype.is_float();
  Value y =
      blends ? node[0].Cast(dtype == kFloat32 || dtype.bytes() < 4 ? kFloat32 : kFloat64) : node[0];
  Value is_outside = node.Scalar(kBool, 0);
  for (const Stretch& stretch : stretches) {
    const Value sources = SourcesOf(stretch, settings);
    y = Interpolate(y, stretch, sources, settings);
    if (!settings.crops()) continue;
    is_outside = is_outside |
                 ((sources < 0) | (stretch.from - 1 < sources)).Widen(y.rank() - 1 - stretch.axis);
  }
  if (settings.crops()) y = Where(is_outside, settings.beyond, y);
  return (rounds ? y.Apply("round") : y).Cast(dtype);
}

}  // namespace tenon::onnx_import
