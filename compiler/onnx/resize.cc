#include "compiler/onnx/resize.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"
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

struct Stretch {
  int64_t axis;
  int64_t from;
  int64_t to;
  double length;     // `to`, before it was rounded.
  double begin = 0;  // Of a crop, as shares.
  double end = 1;
};

// Where in the input a place of the output is.
double SourceOf(int64_t place, const Stretch& stretch, const Settings& settings) {
  const std::string& mode = settings.coordinates;
  const double x = Real(place);
  const double from = Real(stretch.from);
  const double length = stretch.length;
  // Which place is nearest may hang on the last bit. A scale is a float32, and exporters count on a
  // quotient in that: 7 / 0.7 is 10.
  const auto unscaled = [&](double position) {
    const double quotient = position * from / length;
    return settings.mode == "nearest" ? static_cast<float>(quotient) : quotient;
  };
  if (mode == "asymmetric") return unscaled(x);
  if (mode == "tf_half_pixel_for_nn") return unscaled(x + 0.5);
  // These two put the output's last place, which is a whole number, on the input's or the crop's.
  const double last = Real(stretch.to - 1);
  if (mode == "align_corners") return last == 0 ? 0 : x * (from - 1) / last;
  if (mode == "tf_crop_and_resize") {
    const double span = (stretch.end - stretch.begin) * (from - 1);
    return (from - 1) * stretch.begin + (last == 0 ? span / 2 : span * x / last);
  }
  if (mode == "pytorch_half_pixel" && stretch.to == 1) return 0;
  return unscaled(x + 0.5) - 0.5 +
         (mode == "half_pixel_symmetric" ? from / 2 * (1 - Real(stretch.to) / length) : 0);
}

double Nearest(double x, const Stretch& stretch, const std::string& rounding) {
  if (rounding == "by_scale")
    return stretch.length < Real(stretch.from) ? std::ceil(x) : std::floor(x);
  if (rounding == "floor") return std::floor(x);
  if (rounding == "ceil") return std::ceil(x);
  return rounding == "round_prefer_floor" ? std::ceil(x - 0.5) : std::floor(x + 0.5);
}

double WeightAt(double distance, const Settings& settings) {
  const double d = std::abs(distance);
  const double a = settings.cubic;
  if (settings.mode == "linear") return std::max(1 - d, 0.0);
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1
                : (d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0);
}

Value Interpolate(const Value& x, const Stretch& stretch, const Reals& sources,
                  const Settings& settings) {
  Composer& composer = x.composer();
  const double last = Real(stretch.from - 1);
  const auto index = [&](double place) {
    return static_cast<int64_t>(std::fmin(std::fmax(place, 0), last));  // Even for a NaN.
  };
  if (settings.mode == "nearest" || stretch.to == 0) {
    Ints indices(stretch.to);
    std::ranges::transform(sources, indices.begin(), [&](double source) {
      return index(Nearest(source, stretch, settings.rounding));
    });
    return x.Take(stretch.axis, composer.Table({stretch.to}, indices));
  }
  const double squeeze =
      settings.antialiases ? std::min(stretch.length / Real(stretch.from), 1.0) : 1;
  const double radius = std::ceil((settings.mode == "linear" ? 1 : 2) / squeeze);
  if (2 * radius * Real(stretch.to) > Composer::kMaxTable)
    return composer.Keep(Unsupported("its filter is too large"));
  const auto taps = static_cast<int64_t>(2 * radius);
  Ints indices(taps * stretch.to);
  Reals weights(indices.size());
  for (int64_t place = 0; place < stretch.to; ++place) {
    double total = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const double position = std::floor(sources[place]) + 1 - radius + Real(tap);
      const bool counts = !settings.excludes_outside || (position >= 0 && position <= last);
      indices[tap * stretch.to + place] = index(position);
      total += weights[tap * stretch.to + place] =
          counts ? WeightAt((position - sources[place]) * squeeze, settings) : 0;
    }
    for (int64_t tap = 0; tap < taps && total != 0; ++tap)
      weights[tap * stretch.to + place] /= total;
  }
  const Value factors =
      composer.Table(x.dtype(), {taps, stretch.to}, weights).Widen(x.rank() - 1 - stretch.axis);
  return (x.Take(stretch.axis, composer.Table({taps, stretch.to}, indices)) * factors)
      .Reduce("sum", {stretch.axis});
}

absl::StatusOr<std::vector<Stretch>> ReadStretches(Node& node, const Settings& settings) {
  const Value x = node[0];
  TENON_ASSIGN_OR_RETURN(const Ints axes,
                         ops::NormalAxes(node.List("axes", AxesFrom(0, x.rank())), x.rank()));
  TENON_ASSIGN_OR_RETURN(Reals scales, node.RealsInput(node.opset() < 11 ? 1 : 2));
  if (node.opset() < 9) scales = node.Find<Reals>("scales").value_or(scales);
  TENON_ASSIGN_OR_RETURN(const Ints sizes, node.IntsInput(3));
  TENON_ASSIGN_OR_RETURN(const Reals crop, settings.crops() ? node.RealsInput(1) : Reals());
  const size_t count = axes.size();
  if (scales.size() + sizes.size() != count || (!scales.empty() && !sizes.empty()) ||
      (settings.crops() && crop.size() != 2 * count) ||
      !std::ranges::all_of(crop, [](double share) { return std::isfinite(share); })) {
    return InputError("it needs either a scale or a size for each of ", count,
                      " axes, and two ends of a crop");
  }
  const std::string policy =
      node.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  Reals ratios;
  for (size_t i = 0; i < sizes.size(); ++i)
    ratios.push_back(Real(sizes[i]) / Real(x.extent(axes[i])));

  std::vector<Stretch> stretches;
  for (size_t i = 0; i < count; ++i) {
    const int64_t from = x.extent(axes[i]);
    double length = sizes.empty() ? Real(from) * scales[i] : Real(sizes[i]);
    if (!sizes.empty() && policy != "stretch")
      length = Real(from) *
               (policy == "not_larger" ? std::ranges::min(ratios) : std::ranges::max(ratios));
    if (!(length >= 0 && length <= Composer::kMaxTable))
      return Unsupported("axis ", axes[i], " cannot get an extent of ", length);
    // Exporters count on a product in float32: 10 * 0.7 is 7.
    const double to =
        sizes.empty() ? std::floor(static_cast<float>(length)) : std::floor(length + 0.5);
    Stretch& stretch = stretches.emplace_back(axes[i], from, static_cast<int64_t>(to), length);
    if (settings.crops())
      std::tie(stretch.begin, stretch.end) = std::pair(crop[i], crop[count + i]);
    if (from == 0 && stretch.to > 0) return InputError("axis ", axes[i], " is empty");
  }
  return stretches;
}

}  // namespace

Built Resize(Node& node) {
  const Settings settings(node);
  TENON_ASSIGN_OR_RETURN(const std::vector<Stretch> stretches, ReadStretches(node, settings));
  const DType dtype = node[0].dtype();
  const bool blends = settings.mode != "nearest";
  const bool rounds = blends && !dtype.is_float();
  Value y =
      blends ? node[0].Cast(dtype == kFloat32 || dtype.bytes() < 4 ? kFloat32 : kFloat64) : node[0];
  Value is_outside = node.Scalar(kBool, 0);
  for (const Stretch& stretch : stretches) {
    if (stretch.length == Real(stretch.from) && stretch.begin == 0 && stretch.end == 1) continue;
    Reals sources(stretch.to);
    for (int64_t place = 0; place < stretch.to; ++place)
      sources[place] = SourceOf(place, stretch, settings);
    y = Interpolate(y, stretch, sources, settings);
    if (!settings.crops()) continue;
    for (double& source : sources) source = source < 0 || source > Real(stretch.from - 1) ? 1 : 0;
    is_outside =
        is_outside | node.Table(kBool, {stretch.to}, sources).Widen(y.rank() - 1 - stretch.axis);
  }
  if (settings.crops()) y = Where(is_outside, settings.beyond, y);
  return (rounds ? y.Apply("round") : y).Cast(dtype);
}

}  // namespace tenon::onnx_import
