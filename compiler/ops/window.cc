// Operators that slide a window over images: convolution and pooling.

#include "compiler/ops/window.h"

#include <algorithm>
#include <array>

#include "base/status.h"
#include "compiler/loop/fold.h"
#include "compiler/ops/average.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/panels.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/shapes.h"

namespace tenon::ops {
namespace {

using graph::Attributes;
using graph::AttributeSpec;
using graph::ComputeQuery;
using graph::Fusion;
using graph::Op;
using graph::SymbolicType;
using graph::TypeQuery;
using loop::Expr;
using loop::Exprs;

// A window's movement along one spatial axis.
struct Sweep {
  Expr extent;  // Of the image.
  Expr size;
  int64_t stride;
  int64_t dilation;
  int64_t before;  // Padding.
  int64_t after;

  Expr reach() const { return (size - 1) * dilation + 1; }

  // Rounding up adds a last window that overhangs the padding, if it starts before the image ends.
  Expr Count(bool round_up) const {
    const Expr room = extent + (before + after) - reach();
    const Expr count = FloorDiv(room, stride) + 1;
    const Expr overhangs = And(Ne(FloorMod(room, stride), 0), Lt(count * stride, extent + before));
    return round_up ? Select(overhangs, count + 1, count) : count;
  }

  Expr Position(const Expr& output, const Expr& tap) const {
    return output * stride + tap * dilation - before;
  }

  // How many taps of a window fall in [low, high).
  Expr TapsWithin(const Expr& output, const Expr& low, const Expr& high) const {
    const auto taps_below = [&](const Expr& limit) {
      return Max(Min(CeilDiv(limit - Position(output, 0), dilation), size), 0);
    };
    return taps_below(high) - taps_below(low);
  }
};

// A batch of images, and a window over them.
struct Window {
  // Where a layout puts each axis.
  int64_t channel_axis;
  std::array<int64_t, 2> spatial_axes;
  std::array<Sweep, 2> sweeps;

  Exprs OutputShape(Exprs shape, bool round_up) const {
    for (int i = 0; i < 2; ++i) shape[spatial_axes[i]] = sweeps[i].Count(round_up);
    return shape;
  }

  // The element of `data` under one tap of the window at `index`, or `padding` outside the image.
  Expr Read(const te::Tensor& data, Exprs index, const Exprs& taps, const Expr& padding) const {
    Expr inside = loop::Bool(true);
    for (int i = 0; i < 2; ++i) {
      Expr& position = index[spatial_axes[i]];
      position = sweeps[i].Position(position, taps[i]);
      inside = And(inside, InRange(position, sweeps[i].extent));
    }
    return IfThenElse(inside, data(index), padding);
  }
};

absl::Status CheckSetting(std::string_view name, const Ints& values, size_t count, int64_t least) {
  if (values.size() == count && std::ranges::all_of(values, [&](int64_t v) {
        return v >= least && v <= kMaxWindowSetting;
      })) {
    return absl::OkStatus();
  }
  return InputError(name, " must be ", count, " numbers from ", least, " to 2^24");
}

// For a call that has passed its type rule.
Window MakeWindow(const Exprs& data, const std::string& layout, const Exprs& size,
                  const Attributes& attributes) {
  const Ints& strides = attributes.List("strides");
  const Ints& dilation = attributes.List("dilation");
  const Ints padding = PaddingOf(attributes);
  Window window = layout == "NCHW" ? Window{1, {2, 3}} : Window{3, {1, 2}};
  for (int i = 0; i < 2; ++i) {
    window.sweeps[i] = {
        data[window.spatial_axes[i]], size[i], strides[i], dilation[i], padding[i], padding[2 + i]};
  }
  return window;
}

absl::StatusOr<Window> CheckedWindow(const TypeQuery& query, const std::string& layout,
                                     const Exprs& size) {
  const Attributes& attributes = query.attributes;
  if (query.arguments[0].rank() != 4) return InputError("its data must have four axes");
  TENON_RETURN_IF_ERROR(CheckLayouts(attributes, layout));
  Expr is_sized = loop::Bool(size.size() == 2);
  for (const Expr& taps : size)
    is_sized = And(is_sized, And(Le(1, taps), Le(taps, kMaxWindowSetting)));
  TENON_RETURN_IF_ERROR(
      query.Require(is_sized, "the window's size must be 2 numbers from 1 to 2^24"));
  TENON_RETURN_IF_ERROR(CheckSetting("strides", attributes.List("strides"), 2, 1));
  TENON_RETURN_IF_ERROR(CheckSetting("dilation", attributes.List("dilation"), 2, 1));
  TENON_RETURN_IF_ERROR(CheckSetting("padding", PaddingOf(attributes), 4, 0));

  Window window = MakeWindow(query.arguments[0].shape, layout, size, attributes);
  for (const Sweep& sweep : window.sweeps) {
    TENON_RETURN_IF_ERROR(
        query.Require(Le(sweep.reach(), sweep.extent + (sweep.before + sweep.after)),
                      "its window is larger than its padded image"));
  }
  return window;
}

std::vector<AttributeSpec> WindowAttributes(std::vector<AttributeSpec> more) {
  more.insert(more.begin(), {{"strides", Ints{1, 1}},
                             {"padding", Ints{0, 0, 0, 0}},
                             {"dilation", Ints{1, 1}},
                             {"out_layout", ""}});
  return more;
}

// A convolution's weight is OIHW with NCHW data, and HWIO with NHWC data.
Exprs InKernelLayout(const Attributes& attributes, const Exprs& oihw) {
  if (attributes.Text("kernel_layout") == "OIHW") return oihw;
  return {oihw[2], oihw[3], oihw[1], oihw[0]};
}

Exprs AsOihw(const Attributes& attributes, const Exprs& weight) {
  if (attributes.Text("kernel_layout") == "OIHW") return weight;
  return {weight[3], weight[2], weight[0], weight[1]};
}

absl::StatusOr<SymbolicType> InferConv(const TypeQuery& query) {
  const std::vector<SymbolicType>& arguments = query.arguments;
  const Attributes& attributes = query.attributes;
  const SymbolicType& data = arguments[0];
  const std::string& layout = attributes.Text("data_layout");
  TENON_RETURN_IF_ERROR(RequireOneDType(arguments));
  if (data.dtype.is_bool()) return InputError("it takes numbers");
  if (arguments[1].rank() != 4) return InputError("its weight must have four axes");
  if (attributes.Text("kernel_layout") != (layout == "NHWC" ? "HWIO" : "OIHW")) {
    return InputError("its layouts must be NCHW with OIHW, or NHWC with HWIO");
  }
  TENON_RETURN_IF_ERROR(CheckOutputDType(attributes, data.dtype));
  const Exprs weight = AsOihw(attributes, arguments[1].shape);
  TENON_ASSIGN_OR_RETURN(const Window window, CheckedWindow(query, layout, {weight[2], weight[3]}));
  const int64_t groups = attributes.Int("groups");
  const Expr& channels = data.shape[window.channel_axis];
  const Expr divides = And(Eq(FloorMod(channels, groups), 0), Eq(FloorMod(weight[0], groups), 0));
  TENON_RETURN_IF_ERROR(query.Require(
      And(And(loop::Bool(groups >= 1), divides), Same(FloorDiv(channels, groups), weight[1])),
      "its ", channels, " channels in ", groups, " groups do not fit its weight"));
  TENON_RETURN_IF_ERROR(RequireStated(query, "channels", weight[0]));
  if (const Ints& size = attributes.List("kernel_size"); !size.empty()) {
    TENON_RETURN_IF_ERROR(query.Require(
        size.size() == 2 ? And(Eq(weight[2], size[0]), Eq(weight[3], size[1])) : loop::Bool(false),
        "kernel_size differs from its weight's, [", weight[2], ", ", weight[3], "]"));
  }
  SymbolicType result{data.dtype, window.OutputShape(data.shape, false)};
  result.shape[window.channel_axis] = weight[0];
  return result;
}

te::Tensor ComputeConv(const ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  const Attributes& attributes = query.attributes;
  const Exprs weight = AsOihw(attributes, query.arguments[1]->shape);
  const Window window =
      MakeWindow(data->shape, attributes.Text("data_layout"), {weight[2], weight[3]}, attributes);
  const int64_t groups = attributes.Int("groups");
  // The sum goes through the data in the order of its layout.
  const bool is_channels_last = window.channel_axis == 3;
  return te::Reduce(
      query.name, query.shape, te::Reducer::kSum,
      is_channels_last ? Exprs{weight[2], weight[3], weight[1]}
                       : Exprs{weight[1], weight[2], weight[3]},
      [&](Exprs index, Exprs k) {
        if (is_channels_last) k = {k[2], k[0], k[1]};
        const Expr output = index[window.channel_axis];
        const Expr group = groups == 1 ? 0 : FloorDiv(output, FloorDiv(weight[0], groups));
        index[window.channel_axis] = group * weight[1] + k[0];
        return window.Read(data, index, {k[1], k[2]}, loop::Constant(query.dtype, 0)) *
               query.arguments[1](InKernelLayout(attributes, Exprs{output, k[0], k[1], k[2]}));
      });
}

// Drops the first and last taps that only ever see padding, as those of a wide dilation may.
Built SimplifyConv(const graph::Expr& call) {
  Attributes attributes = call->attributes();
  const Shape& weight = call->operands[1]->shape();
  const bool is_nchw = attributes.Text("data_layout") == "NCHW";
  const Builder build(call->origin);
  Ints padding = PaddingOf(attributes);
  Built taps = call->operands[1];
  for (int i = 0; i < 2; ++i) {
    const int64_t axis = (is_nchw ? 2 : 0) + i;
    const int64_t extent = call->operands[0]->shape()[(is_nchw ? 2 : 1) + i];
    const int64_t count = call->shape()[(is_nchw ? 2 : 1) + i];
    if (extent < 1 || weight[axis] == kOpenExtent) continue;
    const int64_t dilation = attributes.List("dilation")[i];
    const int64_t travel = (count - 1) * attributes.List("strides")[i];
    // Each loses no more than the padding on its side, which then only shrinks.
    const int64_t first = std::max<int64_t>(
        std::min(loop::CeilDivide(padding[i] - travel, dilation), padding[i] / dilation), 0);
    const int64_t end = std::max((extent - 1 + padding[i]) / dilation + 1,
                                 weight[axis] - padding[2 + i] / dilation);
    if (first >= std::min(end, weight[axis]) || (first == 0 && end >= weight[axis])) continue;
    padding[i] -= first * dilation;
    padding[2 + i] -= std::max<int64_t>(weight[axis] - end, 0) * dilation;
    taps = build("strided_slice", {taps},
                 {{"begin", Ints{first}}, {"end", Ints{end}}, {"axes", Ints{axis}}});
  }
  if (padding == PaddingOf(attributes)) return call;
  attributes["padding"] = padding;
  attributes["kernel_size"] = Ints();
  return build(call->op().name, {call->operands[0], taps}, attributes);
}

// packed.conv2d takes NHWC data that is already padded, and the panels (see panels.h) of each
// group's weights as a matrix [height * width * inputs, outputs]. Its result is [N, H, W, outputs]
// or, with several groups, [N, H, W, groups, outputs]. Any `margins` say how much of the data is
// zeros at its top, left, bottom and right, so that taps which only see those may be skipped.
absl::StatusOr<SymbolicType> InferPackedConv(const TypeQuery& query) {
  const std::vector<SymbolicType>& arguments = query.arguments;
  const Attributes& attributes = query.attributes;
  TENON_ASSIGN_OR_RETURN(const Window window,
                         CheckedWindow(query, "NHWC", te::ToExprs(attributes.List("size"))));
  Exprs shape = window.OutputShape(arguments[0].shape, false);
  shape.pop_back();
  if (const int64_t groups = loop::IntValue(arguments[1].shape[0]); groups > 1)
    shape.push_back(groups);
  shape.push_back(attributes.Int("columns"));
  return SymbolicType{PanelLayout(attributes, arguments[1].shape).SumsOf(arguments[0].dtype),
                      shape};
}

te::Tensor ComputePackedConv(const ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  const te::Tensor& panels = query.arguments[1];
  const Ints& size = query.attributes.List("size");
  const Window window = MakeWindow(data->shape, "NHWC", te::ToExprs(size), query.attributes);
  const int64_t groups = loop::IntValue(panels->shape[0]);
  const Expr inputs = FloorDiv(data->shape[3], groups);
  const PanelLayout layout(query.attributes, panels->shape);
  const bool whole_rows = SumsWholeRows(query.attributes, groups);
  const Ints margins = layout.is_grouped ? Ints() : query.attributes.List("margins");
  const Exprs extents =
      whole_rows ? Exprs{size[0], size[1] * inputs} : Exprs{size[0] * size[1], inputs};
  return te::Reduce(
      query.name, query.shape, te::Reducer::kSum, extents, [&](const Exprs& index, const Exprs& k) {
        const Exprs tap = whole_rows
                              ? Exprs{k[0], FloorDiv(k[1], inputs), FloorMod(k[1], inputs)}
                              : Exprs{FloorDiv(k[0], size[1]), FloorMod(k[0], size[1]), k[1]};
        const Expr group = groups > 1 ? index[3] : 0;
        Exprs place = layout.Index(k[0], extents[1], k[1], index.back());
        place.insert(place.begin(), group);
        Exprs at = {index[0], 0, 0, group * inputs + tap[2]};
        Expr inside = loop::Bool(true);
        for (const int i : {0, 1}) {
          at[1 + i] = window.sweeps[i].Position(index[1 + i], tap[i]);
          if (margins.empty() || (i == 1 && whole_rows)) continue;
          inside = And(inside, InRange(at[1 + i] - margins[i],
                                       data->shape[1 + i] - (margins[i] + margins[2 + i])));
        }
        return layout.Term(IfThenElse(inside, data(at), loop::Constant(data->dtype, 0)),
                           panels(place));
      });
}

// Of NHWC data, and weights of float32 with the window first and the outputs last.
absl::StatusOr<SymbolicType> InferByChannels(const TypeQuery& query) {
  const Exprs& hwio = query.arguments[1].shape;
  TENON_ASSIGN_OR_RETURN(const Window window, CheckedWindow(query, "NHWC", {hwio[0], hwio[1]}));
  SymbolicType result{kFloat32, window.OutputShape(query.arguments[0].shape, false)};
  result.shape[3] = hwio[3];
  return result;
}

te::Tensor ComputeNarrowConv(const ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  const te::Tensor& weights = query.arguments[1];
  const Exprs& shape = weights->shape;
  const Window window = MakeWindow(data->shape, "NHWC", {shape[0], shape[1]}, query.attributes);
  return te::Reduce(query.name, query.shape, te::Reducer::kSum, {shape[0], shape[1], shape[2]},
                    [&](Exprs index, const Exprs& k) {
                      index[3] = Binary(loop::BinaryOp::kXor, index[3], k[2]);
                      const Expr weight = weights({k[0], k[1], k[2], index[3]});
                      return window.Read(data, index, k, loop::Constant(kFloat32, 0)) * weight;
                    });
}

// It takes bytes, HWIO weights with one input each, and the bytes' zero point as an int32 scalar.
te::Tensor ComputeByteDepthwise(const ComputeQuery& query) {
  const te::Tensor& bytes = query.arguments[0];
  const te::Tensor& weights = query.arguments[1];
  const Exprs size = {weights->shape[0], weights->shape[1]};
  const Window window = MakeWindow(bytes->shape, "NHWC", size, query.attributes);
  const te::Tensor centred = te::Compute("centred", bytes->shape, [&](const Exprs& index) {
    return Cast(kFloat32, Cast(kInt32, bytes(index)) - query.arguments[2]({}));
  });
  return te::Reduce(
      query.name, query.shape, te::Reducer::kSum, size, [&](Exprs index, const Exprs& taps) {
        const Expr weight = weights({taps[0], taps[1], 0, index[3]});
        index[3] = FloorDiv(index[3], FloorDiv(weights->shape[3], bytes->shape[3]));
        return window.Read(centred, index, taps, loop::Constant(kFloat32, 0)) * weight;
      });
}

Window PoolWindow(const Exprs& data, const Attributes& attributes) {
  return MakeWindow(data, attributes.Text("layout"), te::ToExprs(attributes.List("pool_size")),
                    attributes);
}

absl::StatusOr<SymbolicType> InferPool(const TypeQuery& query) {
  const SymbolicType& data = query.arguments[0];
  if (data.dtype.is_bool()) return InputError("it takes numbers");
  TENON_ASSIGN_OR_RETURN(const Window window,
                         CheckedWindow(query, query.attributes.Text("layout"),
                                       te::ToExprs(query.attributes.List("pool_size"))));
  return SymbolicType{data.dtype,
                      window.OutputShape(data.shape, query.attributes.Flag("ceil_mode"))};
}

te::Tensor ComputeMaxPool(const ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  const Window window = PoolWindow(data->shape, query.attributes);
  const Expr lowest = te::Identity(te::Reducer::kMax, query.dtype);
  return te::Reduce("pool", query.shape, te::Reducer::kMax,
                    te::ToExprs(query.attributes.List("pool_size")),
                    [&](const Exprs& index, const Exprs& taps) {
                      return window.Read(data, index, taps, lowest);
                    });
}

te::Tensor ComputeAveragePool(const ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  const Window window = PoolWindow(data->shape, query.attributes);
  const Exprs size = te::ToExprs(query.attributes.List("pool_size"));
  // Integers may take two sums, and the CPU's strategy for rows and columns of taps has room for
  // one. So their taps are one axis.
  const bool is_flat = query.dtype.is_integer();
  const auto sum = [&](Summand term) {
    return te::Reduce("pool", query.shape, te::Reducer::kSum, is_flat ? Exprs{Product(size)} : size,
                      [&](const Exprs& index, const Exprs& taps) {
                        return term(
                            window.Read(data, index, is_flat ? Unflatten(taps[0], size) : taps,
                                        loop::Constant(query.dtype, 0)),
                            index);
                      });
  };
  const bool counts_padding = query.attributes.Flag("count_include_pad");
  return Average(query, sum, [&](const Exprs& index) {
    Expr count = 1;
    for (int i = 0; i < 2; ++i) {
      const Sweep& sweep = window.sweeps[i];
      const Expr& output = index[window.spatial_axes[i]];
      count = count * (counts_padding
                           ? sweep.TapsWithin(output, -sweep.before, sweep.extent + sweep.after)
                           : sweep.TapsWithin(output, 0, sweep.extent));
    }
    return count;
  });
}

}  // namespace

Ints PaddingOf(const Attributes& attributes) {
  const Ints& given = attributes.List("padding");
  if (given.size() != 1 && given.size() != 2) return given;
  return {given.front(), given.back(), given.front(), given.back()};
}

bool SumsWholeRows(const Attributes& attributes, int64_t groups) {
  return groups == 1 && attributes.List("dilation")[1] == 1 &&
         !(attributes.contains("by_pixels") && attributes.Flag("by_pixels"));
}

absl::Status CheckLayouts(const Attributes& attributes, const std::string& layout) {
  if (layout != "NCHW" && layout != "NHWC") return InputError("the layout must be NCHW or NHWC");
  if (const std::string& out = attributes.Text("out_layout"); !out.empty() && out != layout) {
    return Unsupported("out_layout=\"", out, "\" is not supported; it must be the data's layout");
  }
  return absl::OkStatus();
}

std::vector<Op> WindowOps() {
  const AttributeSpec pool_size{"pool_size", Ints(), true};
  return {
      {
          .name = "nn.conv2d",
          .arity = 2,
          .fusion = Fusion::kWindow,
          .role = graph::Role::kConvolution,
          .attributes = WindowAttributes({{"groups", 1},
                                          {"data_layout", "NCHW"},
                                          {"kernel_layout", "OIHW"},
                                          {"channels", 0},
                                          {"kernel_size", Ints()},
                                          {"out_dtype", ""}}),
          .infer = InferConv,
          .compute = ComputeConv,
          .simplify = SimplifyConv,
      },
      {
          .name = "packed.conv2d",
          .arity = 2,
          .fusion = Fusion::kPacked,
          .role = graph::Role::kConvolution,
          .attributes =
              WindowAttributes({{"size", Ints(), true}, {"margins", Ints()}, {"columns", 0, true}}),
          .infer = InferPackedConv,
          .compute = ComputePackedConv,
          .internal = true,
      },
      {
          .name = "grouped.conv2d",
          .arity = 2,
          .fusion = Fusion::kPacked,
          .role = graph::Role::kConvolution,
          .attributes = PanelLayout::WithGroupAttributes(WindowAttributes(
              {{"size", Ints(), true}, {"columns", 0, true}, {"by_pixels", false}})),
          .infer = InferPackedConv,
          .compute = ComputePackedConv,
          .internal = true,
      },
      {
          .name = kNarrowConv,
          .arity = 2,
          .fusion = Fusion::kWindow,
          .role = graph::Role::kConvolution,
          .attributes = WindowAttributes({}),
          .infer = InferByChannels,
          .compute = ComputeNarrowConv,
          .internal = true,
      },
      {
          .name = "bytes.depthwise",
          .arity = 3,
          .fusion = Fusion::kWindow,
          .role = graph::Role::kConvolution,
          .attributes = WindowAttributes({}),
          .infer = InferByChannels,
          .compute = ComputeByteDepthwise,
          .internal = true,
      },
      {
          .name = "nn.max_pool2d",
          .arity = 1,
          .fusion = Fusion::kWindow,
          .role = graph::Role::kPool,
          .attributes = WindowAttributes({pool_size, {"layout", "NCHW"}, {"ceil_mode", false}}),
          .infer = InferPool,
          .compute = ComputeMaxPool,
      },
      {
          .name = "nn.avg_pool2d",
          .arity = 1,
          .fusion = Fusion::kWindow,
          .role = graph::Role::kPool,
          .attributes = WindowAttributes(
              {pool_size, {"layout", "NCHW"}, {"ceil_mode", false}, {"count_include_pad", false}}),
          .infer = InferPool,
          .compute = ComputeAveragePool,
      },
  };
}

}  // namespace tenon::ops
