// Operators that rearrange elements by a rule that is known at compile time.

#include <algorithm>
#include <optional>
#include <span>

#include "base/status.h"
#include "compiler/graph/op_call.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/shapes.h"

namespace tenon::ops {
namespace {

using graph::Attributes;
using graph::ComputeQuery;
using graph::Fusion;
using graph::Op;
using graph::SymbolicType;
using graph::TypeQuery;
using loop::Expr;
using loop::Exprs;

// Keeps sums of paddings and extents far from overflow.
constexpr int64_t kMaxPadding = int64_t{1} << 40;

// Longer than any extent, and far from overflow.
constexpr int64_t kMaxStep = int64_t{1} << 55;

absl::StatusOr<SymbolicType> InferTranspose(const TypeQuery& query) {
  const SymbolicType& data = query.arguments[0];
  TENON_ASSIGN_OR_RETURN(const Ints axes, Permutation(query.attributes, data.rank()));
  SymbolicType result{data.dtype, {}};
  for (const int64_t axis : axes) result.shape.push_back(data.shape[axis]);
  return result;
}

te::Tensor ComputeTranspose(const ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  const Ints axes = *Permutation(query.attributes, data.rank());
  return te::Compute(query.name, query.shape, [&](const Exprs& index) {
    Exprs source(index.size());
    for (size_t i = 0; i < axes.size(); ++i) source[axes[i]] = index[i];
    return data(source);
  });
}

absl::StatusOr<SymbolicType> InferBroadcast(const TypeQuery& query) {
  const TensorType wanted{query.arguments[0].dtype, query.attributes.List("shape")};
  SymbolicType result{wanted.dtype, te::ToExprs(wanted.shape)};
  TENON_ASSIGN_OR_RETURN(const Exprs both,
                         BroadcastShapes(query, query.arguments[0].shape, result.shape));
  Expr fits = loop::Bool(both.size() == result.shape.size());
  for (int64_t i = 0; i < result.rank(); ++i) fits = And(fits, Same(both[i], result.shape[i]));
  TENON_RETURN_IF_ERROR(query.Require(fits, "it does not broadcast to ", wanted));
  return result;
}

// Sums by halving, so that the expression stays shallow however many they are.
absl::StatusOr<Expr> CheckedSum(const TypeQuery& query, std::span<const Expr> extents) {
  if (extents.size() == 1) return extents[0];
  TENON_ASSIGN_OR_RETURN(const Expr a, CheckedSum(query, extents.first(extents.size() / 2)));
  TENON_ASSIGN_OR_RETURN(const Expr b, CheckedSum(query, extents.subspan(extents.size() / 2)));
  TENON_RETURN_IF_ERROR(query.Require(Le(a, INT64_MAX - b), "it is too long"));
  return a + b;
}

absl::StatusOr<SymbolicType> InferConcatenate(const TypeQuery& query) {
  SymbolicType result = query.arguments[0];
  TENON_ASSIGN_OR_RETURN(const int64_t axis,
                         NormalAxis(query.attributes.Int("axis"), result.rank()));
  Exprs lengths;
  for (const SymbolicType& part : query.arguments) {
    Expr fits = loop::Bool(part.dtype == result.dtype && part.rank() == result.rank());
    for (int64_t i = 0; i < std::min(part.rank(), result.rank()); ++i) {
      if (i == axis) continue;
      fits = And(fits, Same(part.shape[i], result.shape[i]));
      result.shape[i] = Common(result.shape[i], part.shape[i]);
    }
    TENON_RETURN_IF_ERROR(query.Require(fits, "its arguments may differ only along axis ", axis));
    lengths.push_back(part.shape[axis]);
  }
  TENON_ASSIGN_OR_RETURN(result.shape[axis], CheckedSum(query, lengths));
  return result;
}

Expr TotalExtent(std::span<const te::Tensor> parts, int64_t axis) {
  Expr total = 0;
  for (const te::Tensor& part : parts) total = total + part->shape[axis];
  return total;
}

// Finds the part that holds `index` by halving. `parts` begin at `start` along the axis.
Expr ElementOfParts(std::span<const te::Tensor> parts, const Expr& start, int64_t axis,
                    Exprs index) {
  if (parts.size() == 1) {
    index[axis] = index[axis] - start;
    return parts[0](index);
  }
  const size_t half = parts.size() / 2;
  const Expr middle = start + TotalExtent(parts.first(half), axis);
  // As a quotient, the test is visibly the same for all the lanes of a vector that divides
  // `middle`.
  Expr in_first = Lt(index[axis], middle);
  if (const std::optional<int64_t> known = loop::AsInt(middle)) {
    in_first = *known == 0 ? loop::Bool(false) : Lt(FloorDiv(index[axis], middle), 1);
  }
  return IfThenElse(in_first, ElementOfParts(parts.first(half), start, axis, index),
                    ElementOfParts(parts.subspan(half), middle, axis, index));
}

te::Tensor ComputeConcatenate(const ComputeQuery& query) {
  const int64_t axis = *NormalAxis(query.attributes.Int("axis"), std::ssize(query.shape));
  return te::Compute(query.name, query.shape, [&](const Exprs& index) {
    return ElementOfParts(query.arguments, 0, axis, index);
  });
}

struct Slice {
  Expr start;
  int64_t step;
  Expr count;
};

// Negative ends count from the back, and all are clamped.
Slice SliceOf(const Expr& extent, int64_t begin, int64_t end, int64_t stride) {
  const int64_t longest = std::max<int64_t>(loop::AsInt(extent).value_or(kMaxStep), 1);
  const int64_t step = std::clamp(stride, -longest, longest);
  const int64_t backward = step < 0 ? 1 : 0;
  const auto place = [&](int64_t position, int64_t least) {
    return Min(Max(position < 0 ? extent + position : position, least), extent - backward);
  };
  const Expr start = place(begin, 0);
  const Expr distance = (place(end, -backward) - start) * (step < 0 ? -1 : 1);
  return {start, step, Max(FloorDiv(distance - 1, std::abs(step)) + 1, 0)};
}

// The slice along each axis.
absl::StatusOr<std::vector<Slice>> Slices(const Attributes& attributes, const Exprs& shape) {
  const Ints& begin = attributes.List("begin");
  const Ints& end = attributes.List("end");
  const std::string& mode = attributes.Text("slice_mode");
  Ints steps = attributes.List("strides");
  Ints axes = attributes.List("axes");
  if (mode != "end" && mode != "size") return InputError("its slice_mode must be end or size");
  if (steps.empty() || steps == Ints{1} || mode == "size") steps.assign(begin.size(), 1);
  if (axes.empty()) axes = AllAxes(std::ssize(begin));
  if (end.size() != begin.size() || steps.size() != begin.size() || axes.size() != begin.size()) {
    return InputError("its begins, ends, strides and axes must be equally many");
  }
  TENON_ASSIGN_OR_RETURN(axes, NormalAxes(axes, std::ssize(shape)));

  std::vector<Slice> slices;
  for (const Expr& extent : shape) slices.push_back({0, 1, extent});
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) return InputError("a stride is 0");
    Slice& slice = slices[axes[i]];
    slice = SliceOf(shape[axes[i]], begin[i], mode == "end" ? end[i] : INT64_MAX, steps[i]);
    if (mode == "size" && end[i] >= 0) slice.count = Min(slice.count, end[i]);
  }
  return slices;
}

absl::StatusOr<SymbolicType> InferSlice(const TypeQuery& query) {
  TENON_ASSIGN_OR_RETURN(const auto slices, Slices(query.attributes, query.arguments[0].shape));
  SymbolicType result{query.arguments[0].dtype, {}};
  for (const Slice& slice : slices) result.shape.push_back(slice.count);
  return result;
}

te::Tensor ComputeSlice(const ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  const std::vector<Slice> slices = *Slices(query.attributes, data->shape);
  return te::Compute(query.name, query.shape, [&](Exprs index) {
    for (size_t i = 0; i < slices.size(); ++i) {
      index[i] = index[i] * slices[i].step + slices[i].start;
    }
    return data(index);
  });
}

// section.split gives one of `sections` equal parts along an axis.
absl::StatusOr<SymbolicType> InferSection(const TypeQuery& query) {
  SymbolicType result = query.arguments[0];
  const int64_t sections = query.attributes.Int("sections");
  Expr& extent = result.shape[query.attributes.Int("axis")];
  TENON_RETURN_IF_ERROR(query.Require(Eq(FloorMod(extent, sections), 0), "an extent of ", extent,
                                      " does not divide into ", sections, " equal sections"));
  extent = FloorDiv(extent, sections);
  return result;
}

te::Tensor ComputeSection(const ComputeQuery& query) {
  const int64_t axis = query.attributes.Int("axis");
  return te::Compute(query.name, query.shape, [&](Exprs index) {
    index[axis] = index[axis] + query.shape[axis] * query.attributes.Int("section");
    return query.arguments[0](index);
  });
}

absl::StatusOr<SymbolicType> InferPad(const TypeQuery& query) {
  const SymbolicType& data = query.arguments[0];
  const Ints& widths = query.attributes.List("pad_width");
  const std::string& mode = query.attributes.Text("pad_mode");
  if (mode != "constant" && mode != "edge" && mode != "reflect") {
    return InputError("its pad_mode \"", mode, "\" must be constant, edge or reflect");
  }
  if (query.arguments[1].rank() != 0) return InputError("its padding value must be a scalar");
  if (std::ssize(widths) != 2 * data.rank()) return InputError("it needs two widths an axis");
  SymbolicType result = data;
  for (size_t i = 0; i < widths.size(); ++i) {
    if (widths[i] < 0 || widths[i] > kMaxPadding) return InputError("it cannot pad by ", widths[i]);
    result.shape[i / 2] = result.shape[i / 2] + widths[i];
    if (mode == "constant" || widths[i] == 0) continue;
    TENON_RETURN_IF_ERROR(query.Require(Lt(mode == "edge" ? 0 : widths[i], data.shape[i / 2]),
                                        "axis ", i / 2, " is too short to pad by ", widths[i],
                                        " in the mode ", mode));
  }
  return result;
}

te::Tensor ComputePad(const ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  const Ints& widths = query.attributes.List("pad_width");
  const std::string& mode = query.attributes.Text("pad_mode");
  return te::Compute(query.name, query.shape, [&](Exprs index) {
    Expr inside = loop::Bool(true);
    for (size_t axis = 0; axis < index.size(); ++axis) {
      if (widths[2 * axis] == 0 && widths[2 * axis + 1] == 0) continue;
      Expr& position = index[axis];
      const Expr last = data->shape[axis] - 1;
      position = position - widths[2 * axis];
      if (mode == "constant") inside = And(inside, InRange(position, data->shape[axis]));
      if (mode == "edge") position = Min(Max(position, 0), last);
      if (mode == "reflect") position = Min(Max(position, 0 - position), last * 2 - position);
    }
    return IfThenElse(inside, data(index), Cast(query.dtype, query.arguments[1]({})));
  });
}

Built SimplifyTranspose(const graph::Expr& call) {
  return Builder(call->origin).Transpose(call->operands[0], call->attributes().List("axes"));
}

Built SimplifyConcatenate(const graph::Expr& call) {
  return TouchesOpenExtent(*call) ? call : DropIfSameType(call);
}

Built SimplifyPad(const graph::Expr& call) {
  const bool pads = std::ranges::any_of(call->attributes().List("pad_width"),
                                        [](int64_t width) { return width != 0; });
  return pads ? call : DropIfSameType(call);
}

Attributes ReorderSlice(Attributes attributes, const Ints& order) {
  Ints axes = attributes.List("axes");
  if (axes.empty()) axes = AllAxes(std::ssize(attributes.List("begin")));
  for (int64_t& axis : axes)
    axis = std::ranges::find(order, *NormalAxis(axis, std::ssize(order))) - order.begin();
  attributes["axes"] = axes;
  return attributes;
}

Attributes ReorderPad(Attributes attributes, const Ints& order) {
  const Ints& widths = attributes.List("pad_width");
  Ints reordered;
  for (const int64_t axis : order)
    reordered.insert(reordered.end(), {widths[2 * axis], widths[2 * axis + 1]});
  attributes["pad_width"] = reordered;
  return attributes;
}

}  // namespace

std::vector<Op> MovementOps() {
  return {
      {
          .name = "transpose",
          .arity = 1,
          .fusion = Fusion::kInjective,
          .role = graph::Role::kPermute,
          .attributes = {{"axes", Ints()}},
          .infer = InferTranspose,
          .compute = ComputeTranspose,
          .simplify = SimplifyTranspose,
      },
      {
          .name = "broadcast_to",
          .arity = 1,
          .fusion = Fusion::kInjective,
          .role = graph::Role::kRepeat,
          .attributes = {{"shape", Ints(), true}},
          .infer = InferBroadcast,
          .compute = ComputeBroadcast,
          .simplify = DropIfSameType,
      },
      {
          .name = "concatenate",
          .arity = Op::kVariadic,
          .fusion = Fusion::kInjective,
          .role = graph::Role::kJoin,
          .attributes = {{"axis", 0}},
          .infer = InferConcatenate,
          .compute = ComputeConcatenate,
          .simplify = SimplifyConcatenate,
          .reorder = ReorderAxis,
      },
      {
          .name = "strided_slice",
          .arity = 1,
          .fusion = Fusion::kInjective,
          .attributes = {{"begin", Ints(), true},
                         {"end", Ints(), true},
                         {"strides", Ints()},
                         {"axes", Ints()},
                         {"slice_mode", "end"}},
          .infer = InferSlice,
          .compute = ComputeSlice,
          .reorder = ReorderSlice,
      },
      {
          .name = "section.split",
          .arity = 1,
          .fusion = Fusion::kInjective,
          .attributes = {{"axis", 0, true}, {"sections", 0, true}, {"section", 0, true}},
          .infer = InferSection,
          .compute = ComputeSection,
          .internal = true,
      },
      {
          .name = "nn.pad",
          .arity = 2,
          .fusion = Fusion::kInjective,
          .attributes = {{"pad_width", Ints(), true}, {"pad_mode", "constant"}},
          .infer = InferPad,
          .compute = ComputePad,
          .simplify = SimplifyPad,
          .reorder = ReorderPad,
      },
  };
}

}  // namespace tenon::ops
