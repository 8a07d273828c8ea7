// ONNX's operators that read an image between its pixels.

#include "base/status.h"
#include "compiler/onnx/algorithms.h"
#include "compiler/onnx/layers.h"
#include "compiler/onnx/node.h"
#include "compiler/onnx/resize.h"
#include "compiler/onnx/sweep.h"

namespace tenon::onnx_import {
namespace {

struct Sampling {
  std::string mode = "linear";
  std::string padding = "zeros";
  bool aligns_corners = false;
};

// The pixels along one axis that a coordinate reads. Both have a new first axis.
struct Taps {
  Value indices;
  Value weights;
};

Value CubicWeight(const Value& d) {
  constexpr double kA = -0.75;
  return Where(d <= 1, (d * (kA + 2) - (kA + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * kA);
}

Taps TapsAt(const Value& coordinate, const Extent& extent, const Sampling& sampling) {
  const int64_t count =
      sampling.mode == "nearest" ? 1 : (sampling.mode.ends_with("linear") ? 2 : 4);
  const Value offsets =
      coordinate.composer().Ramp(count).Widen(coordinate.rank()).Cast(coordinate.dtype()) -
      (count == 4 ? 1 : 0);
  const Value places = coordinate.Apply(count == 1 ? "round" : "floor") + offsets;
  const Value distance = (places - coordinate).Apply("abs");
  Value weights = count == 4 ? CubicWeight(distance) : 1 - distance * Real(count - 1);
  Value indices = places.Cast(kInt64);
  if (sampling.padding == "zeros") weights = Where((0 <= indices) & (indices < extent), weights, 0);
  if (sampling.padding == "reflection") {
    const Extent period = sampling.aligns_corners ? extent * 2 - 2 : extent * 2;
    indices = Min(indices % period, period - (sampling.aligns_corners ? 0 : 1) - indices % period);
  }
  return {Min(Max(indices, 0), extent - 1), weights};
}

// x is [image, channel, axes...]. `image` and the coordinates, one for each axis, broadcast to a
// shape S. The result is [channel, S...].
Value Sample(const Value& x, const Value& image, const Values& coordinates,
             const Sampling& sampling) {
  Value index = image;
  Value weight = x.Like(1);
  const int64_t rank = std::ssize(coordinates);
  for (int64_t i = 0; i < rank; ++i) {
    Taps taps = TapsAt(coordinates[i], x.extent(2 + i), sampling);
    for (int64_t later = i + 1; later < rank; ++later)
      taps = {taps.indices.Unsqueeze(1), taps.weights.Unsqueeze(1)};
    index = index * x.extent(2 + i) + taps.indices;
    weight = weight * taps.weights.Cast(x.dtype());
  }
  const Value pixels =
      x.MoveAxis(1, 0).Reshape({x.extent(1), x.extent(0) * Product(SpatialShape(x))});
  return (pixels.Take(1, index) * weight).Reduce("sum", AxesFrom(1, 1 + rank));
}

Built GridSample(Node& node) {
  const Sampling sampling = {
      node.Choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"}),
      node.Choice("padding_mode", {"zeros", "border", "reflection"}), node.Flag("align_corners")};
  const Value x = node[0];
  const int64_t rank = x.rank() - 2;
  if (rank < 1 || node[1].rank() != x.rank() || SurelyDiffer(node[1].extent(-1), rank) ||
      SurelyDiffer(node[1].extent(0), x.extent(0)))
    return InputError("its grid does not fit its input");
  if (!x.dtype().is_float()) return Unsupported("only floating-point images are supported");
  const Value grid = node[1].WithExtent(0, x.extent(0)).WithExtent(-1, rank);
  Values coordinates;
  for (int64_t i = 0; i < rank; ++i) {
    const Value share = grid.At(-1, rank - 1 - i) + 1;
    const Extent extent = x.extent(2 + i);
    coordinates.push_back(sampling.aligns_corners ? share / 2 * (extent - 1)
                                                  : (share * extent - 1) / 2);
  }
  return Sample(x, node.Ramp(x.extent(0)).Widen(rank), coordinates, sampling).MoveAxis(0, 1);
}

Built RoiAlign(Node& node) {
  if (node[0].rank() != 4) return InputError("its input must have four axes");
  const bool is_centred =
      node.opset() >= 16 && node.Choice("coordinate_transformation_mode",
                                        {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Ints bins = {node.Int("output_height", 1), node.Int("output_width", 1)};
  return node[0]
      .MoveAxis(1, 3)
      .Apply("roi_align", {node[1], node[2]},
             {{"pooled_size", bins},
              {"spatial_scale", node.Real("spatial_scale", 1)},
              {"sampling_ratio", node.Int("sampling_ratio", 0)},
              {"mode", node.Choice("mode", {"avg", "max"})},
              {"half_pixel", is_centred}})
      .MoveAxis(3, 1);
}

Built DeformConv(Node& node) {
  const Value x = node[0];
  const Value weight = node[1];
  node.Ignore("kernel_shape");  // The weight has it.
  TENON_ASSIGN_OR_RETURN(const Sweeps sweeps,
                         StatedSweeps(node, SpatialShape(x), WindowOf(weight)));
  const int64_t groups = node.Int("group", 1);
  const int64_t fields = node.Int("offset_group", 1);
  if (groups < 1 || fields < 1 || SurelyDiffer(x.extent(1) % fields, 0))
    return InputError("its groups do not divide its channels");
  const Extents places = SpatialShape(node[2]);
  const int64_t rank = std::ssize(sweeps);
  if (std::ssize(places) != rank) return InputError("its offsets do not fit its input");
  const Extent taps = Product(SpatialShape(weight));
  const Extent count = Product(places);
  const Extent images = x.extent(0) * fields;

  const Value offsets = node[2].Reshape({images, taps, rank, count});
  const Values tap = Unravel(node.Ramp(taps).Widen(1), SpatialShape(weight));
  const Values place = Unravel(node.Ramp(count), places);
  Values coordinates;
  for (int64_t i = 0; i < rank; ++i) {
    const Value plain =
        tap[i] * Real(sweeps[i].dilation) + place[i] * Real(sweeps[i].stride) - sweeps[i].before;
    coordinates.push_back(plain.Cast(x.dtype()) + offsets.At(2, i));
  }
  Value samples = Sample(x.Regroup(0, 2, {images, x.extent(1) / fields}),
                         node.Ramp(images).Widen(2), coordinates, {});
  if (node.HasInput(4)) samples = samples * node[4].Reshape({images, taps, count});
  const Extent depth = weight.extent(1) * taps;
  const Value product = MatMul(weight.Reshape({groups, weight.extent(0) / groups, depth}),
                               samples.MoveAxis(0, 1).Reshape({x.extent(0), groups, depth, count}));
  const Value y = product.Regroup(1, 2, {weight.extent(0)}).Regroup(2, 1, places);
  return node.HasInput(3) ? y + PerChannel(node[3], y) : y;
}

}  // namespace

Converters ResamplingConverters() {
  return {
      {"Resize", 1, 4, Resize},
      {"Upsample", 1, 2, Resize},
      {"GridSample", 2, 2, InFloat32(GridSample)},
      {"RoiAlign", 3, 3, InFloat32(RoiAlign)},
      {"DeformConv", 3, 5, InFloat32(DeformConv)},
  };
}

}  // namespace tenon::onnx_import
