// ONNX's operators that make constants, compute shapes and move data.

#include "compiler/ops/shapes.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/formats/onnx_tensor.h"
#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/loop/fold.h"
#include "compiler/onnx/node.h"

namespace tenon::onnx_import {
namespace {

Expr IntList(const Ints& values) {
  return graph::MakeLiteral(Tensor::FromInts({kInt64, {std::ssize(values)}}, values));
}

Expr IntScalar(int64_t value) {
  return graph::MakeLiteral(Tensor::FromInts({kInt64, {}}, {value}));
}

Built Constant(Node& node) {
  if (const auto value = node.Find<Expr>("value")) return *value;
  if (const auto value = node.Find<Expr>("sparse_value")) return *value;
  if (const auto value = node.Find<int64_t>("value_int")) return IntScalar(*value);
  if (const auto values = node.Find<Ints>("value_ints")) return IntList(*values);
  if (const auto value = node.Find<double>("value_float")) return ops::Scalar(kFloat32, *value);
  if (const auto values = node.Find<std::vector<double>>("value_floats")) {
    return graph::MakeLiteral(Tensor::FromDoubles({kFloat32, {std::ssize(*values)}}, *values));
  }
  TENON_RETURN_IF_ERROR(node.CheckAllRead());
  return InputError("it has no value");
}

Built ConstantOfShape(Node& node) {
  const Value value = node.Keep(node.Find<Expr>("value").value_or(ops::Scalar(kFloat32, 0)));
  return value.Reshape({}).Broadcast(node[0].AsExtents());
}

Built Range(Node& node) {
  node.Ignore("stash_type");  // Halves are always counted in float32.
  const DType dtype = node[0].dtype();
  const auto bound = [&](size_t index) { return node[index].Reshape({}).Cast(dtype).Promote(); };
  const Value step = bound(2);
  const Value span = bound(1) - bound(0);
  if (graph::ScalarOf(step.expr()) == 0) return InputError("its delta is 0");
  const Value count =
      dtype.is_float() ? (span / step).Apply("ceil") : 0 - Apply("floor_divide", 0 - span, step);
  const Value ramp = node.Ramp(Max(count.Cast(kInt64), 0).AsExtent());
  return (bound(0) + ramp.Cast(step.dtype()) * step).Cast(dtype);
}

Built ShapeOf(Node& node) {
  const Extents shape = node[0].shape();
  const int64_t rank = std::ssize(shape);
  const auto place = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = place(node.Int("start", 0));
  const int64_t end = std::max(place(node.Int("end", rank)), start);
  return node.Vector({shape.begin() + start, shape.begin() + end});
}

// An entry that is an extent of some tensor means itself even where it is 0. One that the data
// gives may turn out to be 0 or -1, with their special meanings.
Value ReshapeOpen(const Value& x, Extents shape, bool allows_zero) {
  const Extents given = shape;
  Extents own = x.shape();
  Extents others;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    Extent& extent = shape[axis];
    if (!allows_zero && axis < x.rank() && (extent == 0 || extent.least() < 0))
      extent = Select(IsEqual(extent, 0), x.extent(axis), extent);
    extent = Select(IsEqual(given[axis], -1), 1, extent);
    // What both sides have does not decide the inferred extent, which is so known if that is 0.
    if (const auto shared = std::ranges::find(own, extent); shared != own.end()) {
      own.erase(shared);
    } else {
      others.push_back(extent);
    }
  }
  const Extent inferred = Product(own) / Product(others);
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = Select(IsEqual(given[axis], -1), inferred, shape[axis]);
  return x.Reshape(shape);
}

Built Reshape(Node& node) {
  const Extents shape = node[1].AsExtents(Sign::kAny);
  const bool allows_zero = node.Flag("allowzero");
  // Our operator gives those a meaning, and ONNX's does not.
  if (std::ranges::any_of(shape, [](const Extent& extent) { return extent.most() < -1; }) ||
      std::ranges::count(shape, Extent(-1)) > 1) {
    return InputError("it cannot become ", TensorType{node[0].dtype(), ToShape(shape)});
  }
  if (node[0].is_open() || std::ranges::any_of(shape, &Extent::is_open))
    return ReshapeOpen(node[0], shape, allows_zero);
  return node[0].Apply("reshape", {}, {{"newshape", ToShape(shape)}, {"allowzero", allows_zero}});
}

Built Squeeze(Node& node) {
  Value x = node[0];
  TENON_ASSIGN_OR_RETURN(Ints axes, node.IntsFromEither("axes", 1));
  if (axes.empty() && !node.HasInput(1)) {
    Extent stay = 1;
    for (const Extent& extent : x.shape())
      stay = stay * (extent.is_open() ? 1 - IsEqual(extent, 1) : 1);
    x = x.Require(stay, "it names no axes, so an open extent of 1 would change its rank");
    std::ranges::copy_if(AxesFrom(0, x.rank()), std::back_inserter(axes),
                         [&](int64_t axis) { return x.extent(axis) == 1; });
  }
  TENON_ASSIGN_OR_RETURN(axes, ops::NormalAxes(axes, x.rank()));
  std::ranges::sort(axes, std::greater());
  for (const int64_t axis : axes) x = x.Squeeze(axis);
  return x;
}

Built Unsqueeze(Node& node) {
  Value x = node[0];
  TENON_ASSIGN_OR_RETURN(Ints axes, node.IntsFromEither("axes", 1));
  TENON_ASSIGN_OR_RETURN(axes, ops::NormalAxes(axes, x.rank() + std::ssize(axes)));
  std::ranges::sort(axes);
  for (const int64_t axis : axes) x = x.Unsqueeze(axis);
  return x;
}

Built Expand(Node& node) {
  Value x = node[0];
  Extents shape = node[1].AsExtents();
  shape.insert(shape.begin(), std::max<int64_t>(x.rank() - std::ssize(shape), 0), 1);
  for (int64_t axis = -x.rank(); axis < 0; ++axis) {
    Extent& extent = shape.end()[axis];
    const Extent own = x.extent(axis);
    if (SurelyDiffer(own, extent) && SurelyDiffer(own, 1) && SurelyDiffer(extent, 1))
      return InputError("the extents ", own, " and ", extent, " do not broadcast");
    extent = node.Meet(own, extent);
    if (node.AssumesEqual(own, extent)) x = x.WithExtent(axis, extent);
  }
  return x.Broadcast(shape);
}

Built Concat(Node& node) {
  const std::optional<int64_t> axis = node.Find<int64_t>("axis");
  if (!axis) return InputError("it has no axis");
  return node.build()("concatenate", {node.inputs().begin(), node.inputs().end()},
                      {{"axis", *axis}});
}

Built Slice(Node& node) {
  const Extents starts = node.ExtentsFromEither("starts", 1, Sign::kAny);
  Extents ends = node.ExtentsFromEither("ends", 2, Sign::kAny);
  TENON_ASSIGN_OR_RETURN(Ints axes, node.IntsFromEither("axes", 3));
  TENON_ASSIGN_OR_RETURN(Ints steps, node.IntsInput(4));
  Value x = node[0];
  if (!x.is_open() && std::ranges::none_of(starts, &Extent::is_open) &&
      std::ranges::none_of(ends, &Extent::is_open)) {
    return x.Apply(
        "strided_slice", {},
        {{"begin", ToShape(starts)}, {"end", ToShape(ends)}, {"strides", steps}, {"axes", axes}});
  }
  if (axes.empty()) axes = ops::AllAxes(std::ssize(starts));
  if (steps.empty()) steps.assign(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size())
    return InputError("its starts, ends, axes and steps must be equally many");
  TENON_ASSIGN_OR_RETURN(axes, ops::NormalAxes(axes, x.rank()));
  for (size_t i = 0; i < axes.size(); ++i) {
    // Exporters write this for "to the end".
    if (ends[i] == INT32_MAX) ends[i] = INT64_MAX;
    x = x.Slice(axes[i], starts[i], ends[i], steps[i]);
  }
  return x;
}

Built Split(Node& node) {
  Value x = node[0];
  const int64_t axis = x.Axis(node.Int("axis", 0));
  Extents sizes = node.ExtentsFromEither("split", 1, Sign::kNatural);
  const Extent extent = x.extent(axis);
  const int64_t count = node.output_count();
  if (count < 1 || node.Int("num_outputs", count) != count) {
    return InputError("num_outputs differs from the number of its outputs");
  }
  if (sizes.empty()) {
    const Extent size = CeilDivide(extent, count);
    for (int64_t i = 0; i < count; ++i) sizes.push_back(Min(Max(extent - size * i, 0), size));
  } else {
    Extent total = 0;
    for (const Extent& size : sizes)
      total = size.most() < 0 || size.least() > extent.most() ? -1 : total + size;
    x = x.Require(std::ssize(sizes) == count ? IsEqual(total, extent) : 0,
                  absl::StrCat("its sizes must be one for each output, and add up to ", extent));
  }
  Values parts;
  Extent start = 0;
  for (const Extent& size : sizes) {
    parts.push_back(x.Part(axis, start, size));
    start = start + size;
  }
  return Outputs(parts);
}

// Pads with the data itself, by any width.
Value Extend(Value x, int64_t axis, const Extent& before, const Extent& after,
             const std::string& mode) {
  x = x.Pad(axis, Min(before, 0), Min(after, 0));
  if (before.most() <= 0 && after.most() <= 0) return x;
  const Extent extent = x.extent(axis);
  const Extent first = Max(before, 0);
  Value source = x.composer().Ramp(first + extent + Max(after, 0)) - first;
  const Extent period = mode == "wrap" ? extent : extent * 2 - 2;
  if (mode != "edge") source = source % period;
  return x.Take(axis, mode == "reflect" ? Min(source, period - source) : source);
}

Built Pad(Node& node) {
  Value x = node[0];
  const std::string mode = node.Choice("mode", {"constant", "edge", "reflect", "wrap"});
  const Extents pads = node.ExtentsFromEither("pads", 1, Sign::kAny);
  TENON_ASSIGN_OR_RETURN(Ints axes, node.HasInput(3) ? node.IntsInput(3) : ops::AllAxes(x.rank()));
  TENON_ASSIGN_OR_RETURN(axes, ops::NormalAxes(axes, x.rank()));
  TENON_RETURN_IF_ERROR(node.status());
  if (pads.size() != 2 * axes.size()) return InputError("it needs two pads for each axis");
  if (std::ranges::any_of(pads, [](const Extent& pad) {
        return pad.most() < -loop::kMaxExtent || pad.least() > loop::kMaxExtent;
      }))
    return InputError("its pads are too wide");
  const Value fill = node.InputOr(2, x.dtype(), node.Real("value", 0)).Reshape({});
  // The widths that are constant go in one call. A negative one cuts.
  Ints widths(2 * x.rank());
  bool is_plain = mode != "wrap" && std::ranges::none_of(pads, &Extent::is_open);
  for (size_t i = 0; i < pads.size(); ++i) {
    const Extent extent = x.extent(axes[i % axes.size()]);
    is_plain &= pads[i] == 0 || (pads[i].least() > 0 && pads[i].most() < extent.least());
  }
  const auto goes_first = [&](const Extent& pad) {
    return (mode == "constant" || is_plain) && !pad.is_open() && pad.least() > 0;
  };
  for (size_t i = 0; i < pads.size(); ++i) {
    if (goes_first(pads[i]))
      widths[2 * axes[i % axes.size()] + i / axes.size()] = pads[i].typical();
  }
  if (mode == "constant" || is_plain)
    x = x.Apply("nn.pad", {fill}, {{"pad_width", widths}, {"pad_mode", mode}});
  for (size_t i = 0; i < axes.size(); ++i) {
    const Extent before = goes_first(pads[i]) ? 0 : pads[i];
    const Extent after = goes_first(pads[axes.size() + i]) ? 0 : pads[axes.size() + i];
    x = mode == "constant" ? x.Pad(axes[i], before, after, fill)
                           : Extend(x, axes[i], before, after, mode);
  }
  return x;
}

Built Tile(Node& node) {
  const Extents repeats = node[1].AsExtents();
  Value x = node[0];
  TENON_RETURN_IF_ERROR(node.status());
  if (std::ssize(repeats) != x.rank()) return InputError("it needs a count for each axis");
  for (int64_t axis = 0; axis < std::ssize(repeats) && node.status().ok(); ++axis) {
    if (repeats[axis] == 1) continue;
    Extents shape = x.shape();
    shape.insert(shape.begin() + axis, repeats[axis]);
    const Value copies = x.Unsqueeze(axis).Broadcast(shape);
    x = copies.Regroup(axis, 2, {copies.extent(axis) * copies.extent(axis + 1)});
  }
  return x;
}

// The number of each element's diagonal, in the last two axes.
Value Diagonals(const Value& x) {
  return x.composer().Ramp(x.extent(-1)) - x.composer().Ramp(x.extent(-2)).Widen(1);
}

Built Trilu(Node& node) {
  const Value k = node.InputOr(1, kInt64, 0).Reshape({});
  return Where(node.Flag("upper", true) ? k <= Diagonals(node[0]) : Diagonals(node[0]) <= k,
               node[0], 0);
}

Built EyeLike(Node& node) {
  TENON_ASSIGN_OR_RETURN(
      const DType dtype,
      DTypeFromOnnx(static_cast<int32_t>(node.Int("dtype", DTypeToOnnx(node[0].dtype())))));
  return Equal(Diagonals(node[0]), node.Keep(IntScalar(node.Int("k", 0)))).Cast(dtype);
}

absl::StatusOr<int64_t> BlockSize(Node& node) {
  const int64_t block = node.Int("blocksize", 0);
  if (node[0].rank() == 4 && block >= 1 && block <= INT16_MAX) return block;
  return InputError("it needs four axes, and a positive blocksize");
}

Built DepthToSpace(Node& node) {
  TENON_ASSIGN_OR_RETURN(const int64_t block, BlockSize(node));
  const Value x = node[0];
  const Extent depth = x.extent(1) / (block * block);
  const Value blocks = node.Choice("mode", {"DCR", "CRD"}) == "DCR"
                           ? x.Regroup(1, 1, {block, block, depth}).MoveAxis(3, 1)
                           : x.Regroup(1, 1, {depth, block, block});
  return blocks.Transpose({0, 1, 4, 2, 5, 3})
      .Regroup(2, 4, {x.extent(2) * block, x.extent(3) * block});
}

Built SpaceToDepth(Node& node) {
  TENON_ASSIGN_OR_RETURN(const int64_t block, BlockSize(node));
  const Value x = node[0];
  return x.Regroup(2, 2, {x.extent(2) / block, block, x.extent(3) / block, block})
      .Transpose(node.Choice("mode", {"DCR", "CRD"}) == "DCR" ? Ints{0, 3, 5, 1, 2, 4}
                                                              : Ints{0, 1, 3, 5, 2, 4})
      .Regroup(1, 3, {x.extent(1) * block * block});
}

}  // namespace

Value AsMatrix(const Value& x, int64_t axis) {
  if (axis != x.rank()) axis = x.Axis(axis);
  const std::span<const Extent> shape = x.shape();
  return x.Reshape({Product(shape.first(axis)), Product(shape.subspan(axis))});
}

Converters ShapeConverters() {
  return {
      {"Constant", 0, 0, Constant},
      {"ConstantOfShape", 1, 1, ConstantOfShape},
      {"EyeLike", 1, 1, EyeLike},
      {"Range", 3, 3, Range},
      {"Shape", 1, 1, ShapeOf},
      {"Size", 1, 1, [](Node& node) { return node.Integer(node[0].count()); }},
      {"Reshape", 2, 2, Reshape},
      {"Flatten", 1, 1, [](Node& node) { return AsMatrix(node[0], node.Int("axis", 1)); }},
      {"Squeeze", 1, 2, Squeeze},
      {"Unsqueeze", 1, 2, Unsqueeze},
      {"Transpose", 1, 1, [](Node& node) { return node[0].Transpose(node.List("perm")); }},
      {"DepthToSpace", 1, 1, DepthToSpace},
      {"SpaceToDepth", 1, 1, SpaceToDepth},
      {"Expand", 2, 2, Expand},
      {"Tile", 2, 2, Tile},
      {"Concat", 1, Converter::kAnyCount, Concat},
      {"Slice", 1, 5, Slice},
      {"Split", 1, 2, Split},
      {"Pad", 1, 4, Pad},
      {"Trilu", 1, 2, Trilu},
  };
}

}  // namespace tenon::onnx_import
