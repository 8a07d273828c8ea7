// ONNX's convolutions and pools, over any number of axes.

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "base/status.h"
#include "compiler/loop/fold.h"
#include "compiler/onnx/algorithms.h"
#include "compiler/onnx/layers.h"
#include "compiler/onnx/node.h"
#include "compiler/onnx/sweep.h"

namespace tenon::onnx_import {
namespace {

// Calls a two-dimensional operator, treating a sequence as an image of one row. Any cast of the
// result to `dtype` directly follows the call. Open padding is done beforehand, with zeros.
Value OverImages(std::string_view op, Values arguments, Sweeps sweeps, Attributes attributes,
                 std::optional<DType> dtype = std::nullopt) {
  for (int64_t i = 0; i < std::ssize(sweeps); ++i) {
    if (!sweeps[i].has_open_padding()) continue;
    arguments[0] = arguments[0].Pad(2 + i, std::exchange(sweeps[i].before, 0),
                                    std::exchange(sweeps[i].after, 0));
  }
  const bool is_row = sweeps.size() == 1;
  if (is_row) {
    sweeps.insert(sweeps.begin(), {1, 1, 1, 1, 0, 0});
    for (Value& argument : arguments) argument = argument.Unsqueeze(2);
  }
  const Sweep& y = sweeps[0];
  const Sweep& x = sweeps[1];
  attributes.insert({{"strides", Ints{y.stride, x.stride}},
                     {"dilation", Ints{y.dilation, x.dilation}},
                     {"padding", graph::ToShape({y.before, x.before, y.after, x.after})}});
  if (arguments.size() == 1) attributes["pool_size"] = Ints{y.size, x.size};
  const Value result = arguments[0]
                           .Apply(op, {arguments.begin() + 1, arguments.end()}, attributes)
                           .Cast(dtype.value_or(arguments[0].dtype()));
  return is_row ? result.Squeeze(2) : result;
}

// Beyond two axes, the first one's taps become channels, and its places become the batch.
Value ConvolveBy(const Sweeps& sweeps, const Value& x, const Value& weight, int64_t groups,
                 DType dtype) {
  if (sweeps.size() <= 2)
    return OverImages("nn.conv2d", {x, weight}, sweeps, {{"groups", groups}}, dtype);
  const Sweep& first = sweeps[0];
  const Extent count = first.Count();
  const Extent channels = weight.extent(1);  // Of a group.
  // All is spelled channels-last, where whole runs of channels move together.
  // [image, place, tap, other places..., group, channel]
  const Value taps =
      x.MoveAxis(1, -1)
          .Pad(1, first.before, first.after)
          .Take(1, (first.Positions(x.composer(), count) + first.before).MoveAxis(0, 1))
          .Regroup(-1, 1, {groups, channels});
  const Value slices = taps.MoveAxis(2, -2)
                           .Regroup(-3, 3, {channels * (groups * first.size)})
                           .Regroup(0, 2, {x.extent(0) * count});
  const Value filters = weight.MoveAxis(2, 1).Regroup(1, 2, {channels * first.size});
  const Value result = ConvolveBy({sweeps.begin() + 1, sweeps.end()}, slices.MoveAxis(-1, 1),
                                  filters, groups, dtype);
  return result.MoveAxis(1, -1).Regroup(0, 1, {x.extent(0), count}).MoveAxis(-1, 1);
}

Ints KernelShape(Node& node, const Value& weight) {
  Ints sizes = WindowOf(weight);
  if (node.List("kernel_shape", sizes) != sizes)
    node.Fail(InputError("its kernel_shape differs from its weight, ", weight.expr()->type));
  return sizes;
}

// Halves round once, after any bias.
DType DTypeOfSums(const Node& node, const Value& x) {
  return x.dtype().is_half() && node.HasInput(2) ? kFloat32 : x.dtype();
}

Value WithBias(Node& node, const Value& y) {
  return node.HasInput(2) ? (y + PerChannel(node[2].Promote(), y)).Cast(node[0].dtype()) : y;
}

// Cuts the whole result of a transposed convolution down to what the node asks for.
Value CropTransposed(Node& node, Value y, const Sweeps& sweeps) {
  const Ints extra = node.List("output_padding", Ints(sweeps.size(), 0));
  Ints wanted = node.List("output_shape");
  if (wanted.size() == sweeps.size() + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  const auto is_odd = [](int64_t value) { return value < 0 || value > INT32_MAX; };
  if (extra.size() != sweeps.size() || (!wanted.empty() && wanted.size() != sweeps.size()) ||
      std::ranges::any_of(extra, is_odd) || std::ranges::any_of(wanted, is_odd)) {
    return node.Keep(InputError("its output_padding or output_shape is not valid"));
  }
  const std::string mode = AutoPad(node);
  for (int64_t i = 0; i < std::ssize(sweeps); ++i) {
    const Sweep& sweep = sweeps[i];
    const Extent whole = (sweep.extent - 1) * sweep.stride + sweep.reach() + extra[i];
    Extent before = sweep.before;
    Extent extent = whole - before - sweep.after;
    if (!wanted.empty() || mode.starts_with("SAME")) {
      extent = wanted.empty() ? sweep.extent * sweep.stride : wanted[i];
      const Extent total = Max(whole - extent, 0);
      before = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    }
    const Extent missing = before + extent - y.extent(2 + i);
    y = y.is_open() ? y.Pad(2 + i, 0, Max(missing, 0)).Part(2 + i, before, extent)
                    : y.Pad(2 + i, 0 - before, missing);
  }
  return y;
}

// Output q * stride + r takes the taps r, r + stride, ... So each r is a channel of a plain
// convolution, which then multiplies no inserted zero of the input.
Built ConvTranspose(Node& node) {
  const Value x = node[0];
  Value weight = node[1];
  const int64_t groups = node.Int("group", 1);
  TENON_ASSIGN_OR_RETURN(const Sweeps sweeps,
                         StatedSweeps(node, SpatialShape(x), KernelShape(node, weight)));
  if (groups < 1 || weight.FixedExtent(0) % groups != 0)
    return InputError("its group does not divide its channels");
  const int64_t inputs = weight.FixedExtent(0);
  const int64_t outputs = weight.FixedExtent(1) * groups;
  const int64_t rank = std::ssize(sweeps);
  Sweeps plain;
  Extents phases;
  // [group, output, phases..., input, taps...]
  weight = weight.Regroup(0, 1, {groups, inputs / groups}).MoveAxis(1, 2);
  for (int64_t i = 0; i < rank; ++i) {
    const Sweep& sweep = sweeps[i];
    const int64_t axis = i - rank;
    const int64_t taps = loop::CeilDivide(sweep.reach(), sweep.stride);
    const Value spread = weight.Unsqueeze(axis)
                             .Pad(axis, 0, sweep.dilation - 1)
                             .Regroup(axis - 1, 2, {sweep.size * sweep.dilation});
    weight = spread.Pad(axis, 0, taps * sweep.stride - spread.extent(axis))
                 .Regroup(axis, 1, {taps, sweep.stride})
                 .MoveAxis(axis, 2 + i)
                 .Slice(axis, -1, INT64_MIN, -1);
    plain.push_back({sweep.extent, taps, 1, 1, taps - 1, taps - 1});
    phases.push_back(sweep.stride);
  }
  TENON_RETURN_IF_ERROR(node.status());
  // With the outputs of each phase together, a channels-last result is in order along its last
  // axis.
  const Value filters =
      weight.MoveAxis(1, 1 + rank).Regroup(0, 2 + rank, {Product(phases) * outputs});
  Extents channels = phases;
  channels.insert(channels.begin(), groups);
  channels.emplace_back(outputs / groups);
  // [image, places..., phases..., channel]
  Value y = ConvolveBy(plain, x, filters, groups, DTypeOfSums(node, x))
                .MoveAxis(1, -1)
                .Regroup(-1, 1, channels)
                .MoveAxis(1 + rank, -2)
                .Regroup(-2, 2, {outputs});
  for (int64_t i = 0; i < rank; ++i)
    y = y.MoveAxis(1 + rank, 2 + i).Regroup(1 + i, 2, {plain[i].Count() * sweeps[i].stride});
  return WithBias(node, CropTransposed(node, y.MoveAxis(-1, 1), sweeps));
}

// A pool is one along each axis in turn. Here an axis becomes two: the taps, and the window's
// places.
struct Taps {
  Taps(Node& node, const Sweeps& sweeps, int64_t index)
      : sweep(sweeps[index]),
        axis(2 + index),
        after(std::ssize(sweeps) - 1 - index),
        positions(sweep.Positions(node, sweep.Count(node.Flag("ceil_mode")))) {}

  Value Within(const Extent& begin, const Extent& end) const {
    return ((begin <= positions) & (positions < end)).Widen(after);
  }
  Value Of(const Value& x, double padding) const {
    return Where(Within(0, sweep.extent), x.Take(axis, positions), padding);
  }

  Sweep sweep;
  int64_t axis;
  int64_t after;  // The number of axes after it.
  Value positions;
};

// Whether the operators on images can pool by these.
bool SuitsImages(const Sweeps& sweeps) {
  return sweeps.size() <= 2 && std::ranges::none_of(sweeps, &Sweep::has_open_padding);
}

double LowestOf(DType dtype) {
  if (dtype.is_float()) return -std::numeric_limits<double>::infinity();
  return dtype.is_signed() ? -std::ldexp(1, static_cast<int>(8 * dtype.bytes() - 1)) : 0;
}

Built MaxPool(Node& node) {
  Value y = node[0];
  TENON_ASSIGN_OR_RETURN(const Sweeps sweeps, SweepsOver(node, y, node.List("kernel_shape")));
  const bool by_columns = node.Flag("storage_order");
  if (SuitsImages(sweeps) && node.output_count() < 2)
    return OverImages("nn.max_pool2d", {y}, sweeps, {{"ceil_mode", node.Flag("ceil_mode")}});

  Ints order = AxesFrom(0, y.rank());
  if (by_columns) std::reverse(order.begin() + 2, order.end());
  Value indices = node.Ramp(y.count()).Reshape(y.Transpose(order).shape()).Transpose(order);
  for (int64_t i = std::ssize(sweeps) - 1; i >= 0; --i) {
    const Taps taps(node, sweeps, i);
    const Value candidates = taps.Of(y, LowestOf(y.dtype()));
    indices = indices.Take(taps.axis, taps.positions)
                  .Gather(taps.axis, ArgExtreme(candidates, "max", taps.axis))
                  .Squeeze(taps.axis);
    y = candidates.Reduce("max", {taps.axis});
  }
  return Outputs({y, indices});
}

Built AveragePool(Node& node) {
  Value y = node[0];
  TENON_ASSIGN_OR_RETURN(const Sweeps sweeps, SweepsOver(node, y, node.List("kernel_shape")));
  const bool counts_padding = node.Flag("count_include_pad");
  if (SuitsImages(sweeps))
    return OverImages(
        "nn.avg_pool2d", {y}, sweeps,
        {{"ceil_mode", node.Flag("ceil_mode")}, {"count_include_pad", counts_padding}});
  if (!y.dtype().is_float())
    return InputError("over three axes or more, or with open padding, it takes only floats");
  y = y.Promote();
  for (int64_t i = 0; i < std::ssize(sweeps); ++i) {
    const Taps taps(node, sweeps, i);
    const Value counted =
        counts_padding ? taps.Within(0 - sweeps[i].before, sweeps[i].extent + sweeps[i].after)
                       : taps.Within(0, sweeps[i].extent);
    y = taps.Of(y, 0).Reduce("sum", {taps.axis}) / counted.Cast(y.dtype()).Reduce("sum", {0});
  }
  return y.Cast(node[0].dtype());
}

Built LpPool(Node& node) {
  TENON_ASSIGN_OR_RETURN(const Sweeps sweeps, SweepsOver(node, node[0], node.List("kernel_shape")));
  const double p = Real(node.Int("p", 2));
  Value y = Apply("power", node[0].Apply("abs"), p);
  for (int64_t i = 0; i < std::ssize(sweeps); ++i)
    y = Taps(node, sweeps, i).Of(y, 0).Reduce("sum", {2 + i});
  return Apply("power", y, 1 / p);
}

Value GlobalPool(const Value& x, std::string_view op) {
  if (x.rank() < 3) return x.composer().Keep(InputError("its input has no spatial axis"));
  return x.Reduce(op, AxesFrom(2, x.rank()), /*keeps_axes=*/true);
}

Built GlobalLpPool(Node& node) {
  const double p = Real(node.Int("p", 2));
  return Apply("power", GlobalPool(Apply("power", node[0].Apply("abs"), p), "sum"), 1 / p);
}

// The indices are positions in the output, as MaxPool gives them for an input of that shape.
Built MaxUnpool(Node& node) {
  const Value x = node[0];
  TENON_ASSIGN_OR_RETURN(const Sweeps sweeps,
                         StatedSweeps(node, SpatialShape(x), node.List("kernel_shape")));
  Extents shape = {x.extent(0), x.extent(1)};
  for (const Sweep& sweep : sweeps)
    shape.push_back((sweep.extent - 1) * sweep.stride + sweep.size - sweep.before - sweep.after);
  if (node.HasInput(2)) shape = node[2].AsExtents();
  TENON_RETURN_IF_ERROR(ValidateOpen({x.dtype(), ToShape(shape)}));
  if (std::ssize(shape) != x.rank()) return InputError("its output_shape has the wrong rank");
  const Extent count = Product(shape);
  return x.Like(0)
      .Broadcast({count})
      .Apply("scatter_elements", {node[1].Reshape({x.count()}), x.Reshape({x.count()})})
      .Reshape(shape);
}

// Along each axis, a pixel sums over the taps whichever place of the window put that tap on it.
Built Col2Im(Node& node) {
  const Extents extents = node[1].AsExtents();
  TENON_ASSIGN_OR_RETURN(const Ints sizes, node.IntsInput(2));
  TENON_RETURN_IF_ERROR(ValidateOpen({kInt64, ToShape(extents)}));
  TENON_ASSIGN_OR_RETURN(const Sweeps sweeps, StatedSweeps(node, extents, sizes));
  Extents shape(sizes.begin(), sizes.end());
  for (const Sweep& sweep : sweeps) shape.push_back(sweep.Count());
  TENON_RETURN_IF_ERROR(Validate({kInt64, sizes}));
  shape.insert(shape.begin(), node[0].extent(1) / ElementCount(sizes));
  Value y = node[0].Regroup(1, 2, shape);
  for (int64_t i = 0, axis = -std::ssize(sweeps); axis < 0; ++i, ++axis) {
    const Sweep& sweep = sweeps[i];
    const Value tap = node.Ramp(sweep.size).Widen(1);
    const Value start = node.Ramp(sweep.extent) + sweep.before - tap * Real(sweep.dilation);
    const Value place = start / Real(sweep.stride);
    const Value is_hit =
        (0 <= start) & Equal(start % Real(sweep.stride), 0) & (place < sweep.Count());
    const Value pairs = y.MoveAxis(2, axis - 1).Regroup(axis - 1, 2, {sweep.size * sweep.Count()});
    y = Where(is_hit.Widen(-axis - 1), pairs.Take(axis, tap * sweep.Count() + place), 0)
            .Reduce("sum", {axis - 1});
  }
  return y;
}

}  // namespace

Value Convolve(Node& node, const Value& x, const Value& weight) {
  const absl::StatusOr<Sweeps> sweeps = SweepsOver(node, x, KernelShape(node, weight));
  return sweeps.ok() ? ConvolveBy(*sweeps, x, weight, node.Int("group", 1), DTypeOfSums(node, x))
                     : node.Keep(sweeps.status());
}

Converters WindowConverters() {
  return {
      {"Conv", 2, 3, [](Node& node) { return WithBias(node, Convolve(node, node[0], node[1])); }},
      {"ConvTranspose", 2, 3, ConvTranspose},
      {"MaxPool", 1, 1, MaxPool},
      {"AveragePool", 1, 1, AveragePool},
      {"LpPool", 1, 1, InFloat32(LpPool)},
      {"GlobalMaxPool", 1, 1, [](Node& node) { return GlobalPool(node[0], "max"); }},
      {"GlobalAveragePool", 1, 1, [](Node& node) { return GlobalPool(node[0], "mean"); }},
      {"GlobalLpPool", 1, 1, InFloat32(GlobalLpPool)},
      {"MaxUnpool", 2, 3, MaxUnpool},
      {"Col2Im", 3, 3, InFloat32(Col2Im)},
  };
}

}  // namespace tenon::onnx_import
