// Operators that rearrange elements by a rule that is known at compile time.

#include <algorithm>
#include <span>

#include "base/status.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/shapes.h"

namespace tenon::ops {
namespace {

using graph::Attributes;
using graph::ComputeQuery;
using graph::Fusion;
using graph::Op;
using graph::TypeQuery;
using loop::Expr;
using loop::Exprs;

// Keeps sums of paddings and extents far from overflow.
constexpr int64_t kMaxPadding = int64_t{1} << 40;

absl::StatusOr<TensorType> InferReshape(const TypeQuery& query) {
  const TensorType& data = query.arguments[0];
  TensorType result{data.dtype, query.attributes.List("newshape")};
  for (int64_t axis = 0; axis < result.rank(); ++axis) {
    if (result.shape[axis] != 0 || query.attributes.Flag("allowzero")) continue;
    if (axis >= data.rank()) return InputError("the 0 at axis ", axis, " has no extent to copy");
    result.shape[axis] = data.shape[axis];
  }
  const std::string wanted = result.ToString();
  const auto open = std::ranges::find(result.shape, -1);
  if (open != result.shape.end()) *open = 1;
  if (!Validate(result).ok()) return InputError("it cannot become ", wanted);
  if (open != result.shape.end() && result.element_count() > 0) {
    *open = data.element_count() / result.element_count();
  }
  if (result.element_count() != data.element_count()) {
    return InputError("its ", data.element_count(), " elements cannot become ", wanted);
  }
  return result;
}

te::Tensor ComputeReshape(const ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  return te::Compute(query.name, query.shape, [&](const Exprs& index) {
    return data(Unflatten(FlatIndex(index, query.shape), data->shape));
  });
}

absl::StatusOr<TensorType> InferTranspose(const TypeQuery& query) {
  const TensorType& data = query.arguments[0];
  TENON_ASSIGN_OR_RETURN(const Ints axes, Permutation(query.attributes, data.rank()));
  TensorType result{data.dtype, {}};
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

absl::StatusOr<TensorType> InferBroadcast(const TypeQuery& query) {
  TensorType result{query.arguments[0].dtype, query.attributes.List("shape")};
  TENON_ASSIGN_OR_RETURN(const Shape both, BroadcastShapes(query.arguments[0].shape, result.shape));
  if (both != result.shape) return InputError("it does not broadcast to ", result);
  return result;
}

te::Tensor ComputeBroadcast(const ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  return te::Compute(query.name, query.shape,
                     [&](const Exprs& index) { return data(BroadcastIndex(data->shape, index)); });
}

absl::StatusOr<TensorType> InferConcatenate(const TypeQuery& query) {
  TensorType result = query.arguments[0];
  TENON_ASSIGN_OR_RETURN(const int64_t axis,
                         NormalAxis(query.attributes.Int("axis"), result.rank()));
  int64_t total = 0;
  for (const TensorType& part : query.arguments) {
    if (part.rank() == result.rank()) result.shape[axis] = part.shape[axis];
    if (part != result) return InputError("its arguments may differ only along axis ", axis);
    if (__builtin_add_overflow(total, part.shape[axis], &total))
      return InputError("it is too long");
  }
  result.shape[axis] = total;
  return result;
}

int64_t TotalExtent(std::span<const te::Tensor> parts, int64_t axis) {
  int64_t total = 0;
  for (const te::Tensor& part : parts) total += loop::IntValue(part->shape[axis]);
  return total;
}

// Finds the part that holds `index` by halving. `parts` begin at `start` along the axis.
Expr ElementOfParts(std::span<const te::Tensor> parts, int64_t start, int64_t axis, Exprs index) {
  if (parts.size() == 1) {
    index[axis] = index[axis] - start;
    return parts[0](index);
  }
  const size_t half = parts.size() / 2;
  const int64_t middle = start + TotalExtent(parts.first(half), axis);
  // As a quotient, the test is visibly the same for all the lanes of a vector that divides
  // `middle`.
  const Expr in_first = middle == 0 ? loop::Bool(false) : Lt(FloorDiv(index[axis], middle), 1);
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
  int64_t start = 0;
  int64_t step = 1;
  int64_t count = 0;
};

// The slice along each axis. Negative ends count from the back, and all are clamped.
absl::StatusOr<std::vector<Slice>> Slices(const Attributes& attributes, const Shape& shape) {
  const Ints& begin = attributes.List("begin");
  const Ints& end = attributes.List("end");
  Ints steps = attributes.List("strides");
  Ints axes = attributes.List("axes");
  if (steps.empty()) steps.assign(begin.size(), 1);
  if (axes.empty()) axes = AllAxes(std::ssize(begin));
  if (end.size() != begin.size() || steps.size() != begin.size() || axes.size() != begin.size()) {
    return InputError("its begins, ends, strides and axes must be equally many");
  }
  TENON_ASSIGN_OR_RETURN(axes, NormalAxes(axes, std::ssize(shape)));

  std::vector<Slice> slices(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) slices[axis].count = shape[axis];
  for (size_t i = 0; i < axes.size(); ++i) {
    if (steps[i] == 0) return InputError("a stride is 0");
    const int64_t extent = shape[axes[i]];
    if (extent == 0) continue;
    const int64_t step = std::clamp(steps[i], -extent, extent);
    const int64_t backward = step < 0 ? 1 : 0;
    const auto place = [&](int64_t position, int64_t least) {
      return std::clamp(position < 0 ? position + extent : position, least, extent - backward);
    };
    const int64_t start = place(begin[i], 0);
    const int64_t distance = (place(end[i], -backward) - start) * (step < 0 ? -1 : 1);
    slices[axes[i]] = {start, step, distance <= 0 ? 0 : (distance - 1) / std::abs(step) + 1};
  }
  return slices;
}

absl::StatusOr<TensorType> InferSlice(const TypeQuery& query) {
  TENON_ASSIGN_OR_RETURN(const auto slices, Slices(query.attributes, query.arguments[0].shape));
  TensorType result{query.arguments[0].dtype, {}};
  for (const Slice& slice : slices) result.shape.push_back(slice.count);
  return result;
}

te::Tensor ComputeSlice(const ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  const std::vector<Slice> slices = *Slices(query.attributes, te::StaticShape(data));
  return te::Compute(query.name, query.shape, [&](Exprs index) {
    for (size_t i = 0; i < slices.size(); ++i) {
      index[i] = index[i] * slices[i].step + slices[i].start;
    }
    return data(index);
  });
}

absl::StatusOr<TensorType> InferPad(const TypeQuery& query) {
  TensorType result = query.arguments[0];
  const Ints& widths = query.attributes.List("pad_width");
  if (query.arguments[1] != TensorType{result.dtype, {}}) {
    return InputError("its padding value must be a scalar of the data's dtype");
  }
  if (std::ssize(widths) != 2 * result.rank()) return InputError("it needs two widths an axis");
  for (size_t i = 0; i < widths.size(); ++i) {
    if (widths[i] < 0 || widths[i] > kMaxPadding) return InputError("it cannot pad by ", widths[i]);
    result.shape[i / 2] += widths[i];
  }
  return result;
}

te::Tensor ComputePad(const ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  const Ints& widths = query.attributes.List("pad_width");
  return te::Compute(query.name, query.shape, [&](Exprs index) {
    Expr inside = loop::Bool(true);
    for (size_t axis = 0; axis < index.size(); ++axis) {
      if (widths[2 * axis] == 0 && widths[2 * axis + 1] == 0) continue;
      index[axis] = index[axis] - widths[2 * axis];
      inside = And(inside, InRange(index[axis], data->shape[axis]));
    }
    return IfThenElse(inside, data(index), query.arguments[1]({}));
  });
}

}  // namespace

std::vector<Op> MovementOps() {
  return {
      {
          .name = "reshape",
          .arity = 1,
          .fusion = Fusion::kInjective,
          .attributes = {{"newshape", Ints(), true}, {"allowzero", false}},
          .infer = InferReshape,
          .compute = ComputeReshape,
      },
      {
          .name = "transpose",
          .arity = 1,
          .fusion = Fusion::kInjective,
          .attributes = {{"axes", Ints()}},
          .infer = InferTranspose,
          .compute = ComputeTranspose,
      },
      {
          .name = "broadcast_to",
          .arity = 1,
          .fusion = Fusion::kInjective,
          .attributes = {{"shape", Ints(), true}},
          .infer = InferBroadcast,
          .compute = ComputeBroadcast,
      },
      {
          .name = "concatenate",
          .arity = Op::kVariadic,
          .fusion = Fusion::kInjective,
          .attributes = {{"axis", 0}},
          .infer = InferConcatenate,
          .compute = ComputeConcatenate,
      },
      {
          .name = "strided_slice",
          .arity = 1,
          .fusion = Fusion::kInjective,
          .attributes = {{"begin", Ints(), true},
                         {"end", Ints(), true},
                         {"strides", Ints()},
                         {"axes", Ints()}},
          .infer = InferSlice,
          .compute = ComputeSlice,
      },
      {
          .name = "nn.pad",
          .arity = 2,
          .fusion = Fusion::kInjective,
          .attributes = {{"pad_width", Ints(), true}},
          .infer = InferPad,
          .compute = ComputePad,
      },
  };
}

}  // namespace tenon::ops
