// ONNX's operators that make constants, compute shapes and move data.

#include "compiler/ops/shapes.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/formats/onnx_tensor.h"
#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/loop/fold.h"
#include "compiler/onnx/flow.h"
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
  TENON_ASSIGN_OR_RETURN(const Ints shape, node.IntsInput(0));
  const Expr value = node.Find<Expr>("value").value_or(ops::Scalar(kFloat32, 0));
  return node.build()("broadcast_to", {node.build().Reshape(value, {})}, {{"shape", shape}});
}

Built Range(Node& node) {
  node.Ignore("stash_type");  // Halves are always counted in float32.
  const DType dtype = node[0].dtype();
  // Where the bounds can be known, the extent is static.
  const auto bound = [&](size_t index) {
    const absl::StatusOr<Tensor> known = node.Evaluate(index);
    return (known.ok() ? node.Keep(graph::MakeLiteral(*known)) : node[index])
        .Reshape({})
        .Cast(dtype)
        .Promote();
  };
  const Value step = bound(2);
  const Value span = bound(1) - bound(0);
  if (graph::ScalarOf(step.expr()) == 0) return InputError("its delta is 0");
  const Value count =
      dtype.is_float() ? (span / step).Apply("ceil") : 0 - Apply("floor_divide", 0 - span, step);
  return (bound(0) + RampTo(count.Cast(kInt64)).Cast(step.dtype()) * step).Cast(dtype);
}

// The data decides one extent, which is then found by counting.
Value OpenExtentOf(const Value& x, int64_t axis) {
  Value line = x.Apply("ones_like").Cast(kInt64);
  for (int64_t other = 0; other < x.rank(); ++other) {
    if (other == axis) continue;
    if (x.extent(other) <= 0)
      return x.composer().Keep(
          Unsupported("the data decides too much of its input ", x.expr()->type));
    line = line.Slice(other, 0, 1);
  }
  return line.Reduce("sum", AxesFrom(0, x.rank())).Reshape({1});
}

Built ShapeOf(Node& node) {
  const Shape& shape = node.input(0)->shape();
  const int64_t rank = std::ssize(shape);
  const auto place = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = place(node.Int("start", 0));
  const int64_t end = std::max(place(node.Int("end", rank)), start);
  const Ints extents(shape.begin() + start, shape.begin() + end);
  const int64_t open = std::ranges::find(extents, kOpenExtent) - extents.begin();
  if (open == std::ssize(extents)) return IntList(extents);
  return Where(Equal(node.Ramp(end - start), Real(open)), OpenExtentOf(node[0], start + open),
               node.Keep(IntList(extents)));
}

Built Reshape(Node& node) {
  TENON_ASSIGN_OR_RETURN(const Ints shape, node.IntsInput(1));
  // Our operator gives those a meaning, and ONNX's does not.
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < -1; })) {
    return InputError("it cannot become ", TensorType{node.input(0)->dtype(), shape});
  }
  return node.build()("reshape", {node.input(0)},
                      {{"newshape", shape}, {"allowzero", node.Int("allowzero", 0) != 0}});
}

Built Flatten(Node& node) { return AsMatrix(node, node.Int("axis", 1)); }

Built Squeeze(Node& node) {
  Value x = node[0];
  TENON_ASSIGN_OR_RETURN(Ints axes, node.IntsFromEither("axes", 1));
  if (axes.empty() && !node.HasInput(1)) {
    if (HasOpenExtent(x.expr()->type))
      return Unsupported("it must name its axes, since the data decides its input's shape");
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
  TENON_ASSIGN_OR_RETURN(Ints shape, node.IntsInput(1));
  TENON_ASSIGN_OR_RETURN(shape, ops::BroadcastShapes(node.input(0)->shape(), shape));
  return node.build()("broadcast_to", {node.input(0)}, {{"shape", shape}});
}

Built Concat(Node& node) {
  const std::optional<int64_t> axis = node.Find<int64_t>("axis");
  if (!axis) return InputError("it has no axis");
  return node.build()("concatenate", {node.inputs().begin(), node.inputs().end()},
                      {{"axis", *axis}});
}

Built Slice(Node& node) {
  TENON_ASSIGN_OR_RETURN(const Ints starts, node.IntsFromEither("starts", 1));
  TENON_ASSIGN_OR_RETURN(const Ints ends, node.IntsFromEither("ends", 2));
  TENON_ASSIGN_OR_RETURN(const Ints axes, node.IntsFromEither("axes", 3));
  TENON_ASSIGN_OR_RETURN(const Ints steps, node.IntsInput(4));
  return node.build()("strided_slice", {node.input(0)},
                      {{"begin", starts}, {"end", ends}, {"strides", steps}, {"axes", axes}});
}

Built Split(Node& node) {
  const Expr& data = node.input(0);
  TENON_ASSIGN_OR_RETURN(const int64_t axis, ops::NormalAxis(node.Int("axis", 0), data->rank()));
  TENON_ASSIGN_OR_RETURN(Ints sizes, node.IntsFromEither("split", 1));
  const int64_t extent = data->shape()[axis];
  const int64_t count = node.output_count();
  if (count < 1 || node.Int("num_outputs", count) != count) {
    return InputError("num_outputs differs from the number of its outputs");
  }
  if (sizes.empty()) {
    const int64_t size = loop::CeilDivide(extent, count);
    for (int64_t i = 0; i < count; ++i)
      sizes.push_back(std::clamp<int64_t>(extent - i * size, 0, size));
  }
  graph::Exprs parts;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > extent - start) break;
    TENON_ASSIGN_OR_RETURN(
        parts.emplace_back(),
        node.build()("strided_slice", {data},
                     {{"begin", Ints{start}}, {"end", Ints{start + size}}, {"axes", Ints{axis}}}));
    start += size;
  }
  if (start != extent || std::ssize(parts) != count || parts.size() != sizes.size()) {
    return InputError("its sizes must be one for each output, and add up to ", extent);
  }
  return graph::MakeTuple(parts);
}

// Pads with the data itself, by any width.
Built Extend(Value x, const Ints& axes, const Ints& pads, const std::string& mode) {
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t before = pads[i];
    const int64_t after = pads[axes.size() + i];
    if (std::min(before, after) < INT32_MIN || std::max(before, after) > INT32_MAX)
      return InputError("its pads are too wide");
    x = x.Pad(axes[i], std::min<int64_t>(before, 0), std::min<int64_t>(after, 0));
    if (before <= 0 && after <= 0) continue;
    const int64_t extent = x.extent(axes[i]);
    const int64_t first = std::max<int64_t>(before, 0);
    Value source = x.composer().Ramp(first + extent + std::max<int64_t>(after, 0)) - Real(first);
    const double period = Real(mode == "wrap" ? extent : 2 * extent - 2);
    if (mode != "edge") source = source % period;
    x = x.Take(axes[i], mode == "reflect" ? Min(source, period - source) : source);
  }
  return x;
}

Built Pad(Node& node) {
  const Expr& data = node.input(0);
  const std::string mode = node.Choice("mode", {"constant", "edge", "reflect", "wrap"});
  TENON_ASSIGN_OR_RETURN(const Ints pads, node.IntsFromEither("pads", 1));
  TENON_ASSIGN_OR_RETURN(Ints axes,
                         node.HasInput(3) ? node.IntsInput(3) : ops::AllAxes(data->rank()));
  TENON_ASSIGN_OR_RETURN(axes, ops::NormalAxes(axes, data->rank()));
  if (pads.size() != 2 * axes.size()) return InputError("it needs two pads for each axis");
  const double fill = node.Real("value", 0);
  if (mode != "constant") return Extend(node[0], axes, pads, mode);

  // A negative pad cuts.
  Ints widths(2 * data->rank());
  Ints begin;
  Ints end;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t before = std::max(pads[i], -std::numeric_limits<int64_t>::max());
    const int64_t after = pads[axes.size() + i];
    widths[2 * axes[i]] = std::max<int64_t>(before, 0);
    widths[2 * axes[i] + 1] = std::max<int64_t>(after, 0);
    begin.push_back(std::max<int64_t>(-before, 0));
    end.push_back(after < 0 ? after : std::numeric_limits<int64_t>::max());
  }
  const Built value =
      node.HasInput(2) ? node.build().Reshape(node.input(2), {}) : ops::Scalar(data->dtype(), fill);
  Built padded = node.build()("nn.pad", {data, value}, {{"pad_width", widths}});
  if (std::ranges::all_of(pads, [](int64_t pad) { return pad >= 0; })) return padded;
  return node.build()("strided_slice", {padded}, {{"begin", begin}, {"end", end}, {"axes", axes}});
}

Built Tile(Node& node) {
  TENON_ASSIGN_OR_RETURN(const Ints repeats, node.IntsInput(1));
  Value x = node[0];
  if (std::ssize(repeats) != x.rank()) return InputError("it needs a count for each axis");
  for (int64_t axis = 0; axis < std::ssize(repeats) && node.status().ok(); ++axis) {
    Shape shape = x.shape();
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
  const int64_t depth = x.extent(1) / (block * block);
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
      .Transpose({0, 3, 5, 1, 2, 4})
      .Regroup(1, 3, {x.extent(1) * block * block});
}

}  // namespace

Built AsMatrix(const Node& node, int64_t axis) {
  if (HasOpenExtent(node.input(0)->type)) return Unsupported("it needs a static shape");
  const Shape& shape = node.input(0)->shape();
  if (axis != std::ssize(shape)) {
    TENON_ASSIGN_OR_RETURN(axis, ops::NormalAxis(axis, std::ssize(shape)));
  }
  return node.build().Reshape(node.input(0), {ElementCount({shape.begin(), shape.begin() + axis}),
                                              ElementCount({shape.begin() + axis, shape.end()})});
}

Converters ShapeConverters() {
  return {
      {"Constant", 0, 0, Constant},
      {"ConstantOfShape", 1, 1, ConstantOfShape},
      {"EyeLike", 1, 1, EyeLike},
      {"Range", 3, 3, Range},
      {"Shape", 1, 1, ShapeOf, kOpen},
      {"Size", 1, 1, [](Node& node) { return IntScalar(ElementCount(node.input(0)->shape())); }},
      {"Reshape", 2, 2, Reshape, kOpen},
      {"Flatten", 1, 1, Flatten},
      {"Squeeze", 1, 2, Squeeze, kOpen},
      {"Unsqueeze", 1, 2, Unsqueeze, kOpen},
      {"Transpose", 1, 1, [](Node& node) { return node[0].Transpose(node.List("perm")); }, kOpen},
      {"DepthToSpace", 1, 1, DepthToSpace},
      {"SpaceToDepth", 1, 1, SpaceToDepth},
      {"Expand", 2, 2, Expand},
      {"Tile", 2, 2, Tile},
      {"Concat", 1, Converter::kAnyCount, Concat, kOpen},
      {"Slice", 1, 5, Slice, kOpen},
      {"Split", 1, 2, Split},
      {"Pad", 1, 4, Pad},
      {"Trilu", 1, 2, Trilu},
  };
}

}  // namespace tenon::onnx_import
