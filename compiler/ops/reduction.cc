// Operators that combine the elements along some axes.

#include <algorithm>
#include <limits>
#include <utility>

#include "base/status.h"
#include "compiler/ops/average.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/shapes.h"

namespace tenon::ops {
namespace {

using graph::ComputeQuery;
using graph::Fusion;
using graph::Op;
using graph::SymbolicType;
using graph::TypeQuery;
using loop::Exprs;
using te::Reducer;

absl::StatusOr<SymbolicType> InferReduction(const TypeQuery& query) {
  const SymbolicType& data = query.arguments[0];
  if (data.dtype.is_bool()) return InputError("it takes numbers");
  TENON_ASSIGN_OR_RETURN(const Ints axes, ReducedAxes(query.attributes, data.rank()));
  SymbolicType result{data.dtype, {}};
  for (int64_t axis = 0; axis < data.rank(); ++axis) {
    const bool reduced = std::ranges::count(axes, axis) > 0;
    if (!reduced || query.attributes.Flag("keepdims")) {
      result.shape.push_back(reduced ? loop::Expr(1) : data.shape[axis]);
    }
  }
  return result;
}

Exprs ExtentsAlong(const te::Tensor& data, const Ints& axes) {
  Exprs extents;
  for (const int64_t axis : axes) extents.push_back(data->shape[axis]);
  return extents;
}

loop::Expr AsItIs(const loop::Expr& element, const Exprs& /*index*/) { return element; }

// `shape` either keeps the reduced axes, at extent 1, or lacks them. `axes` are in order.
te::Tensor ReduceAlong(std::string name, Reducer reducer, const te::Tensor& data, const Ints& axes,
                       const Exprs& shape, Summand term = AsItIs) {
  return te::Reduce(std::move(name), shape, reducer, ExtentsAlong(data, axes),
                    [&](const Exprs& result, const Exprs& position) {
                      Exprs index = result;
                      for (size_t i = 0; i < axes.size(); ++i) {
                        if (std::ssize(shape) < data.rank()) index.emplace(index.begin() + axes[i]);
                        index[axes[i]] = position[i];
                      }
                      return term(data(index), result);
                    });
}

Op Reduction(std::string_view name, Reducer reducer) {
  return {
      .name = name,
      .arity = 1,
      .fusion = Fusion::kReduce,
      .attributes = {{"axis", Ints()}, {"keepdims", false}, {"exclude", false}},
      .infer = InferReduction,
      .compute =
          [=](const ComputeQuery& query) {
            const te::Tensor& data = query.arguments[0];
            const Ints axes = *ReducedAxes(query.attributes, data.rank());
            return ReduceAlong(query.name, reducer, data, axes, query.shape);
          },
  };
}

Op Mean() {
  Op mean = Reduction("mean", Reducer::kSum);
  mean.compute = [](const ComputeQuery& query) {
    const te::Tensor& data = query.arguments[0];
    const Ints axes = *ReducedAxes(query.attributes, data.rank());
    return Average(
        query,
        [&](Summand term) {
          return ReduceAlong("sum", Reducer::kSum, data, axes, query.shape, term);
        },
        [&](const Exprs&) { return Product(ExtentsAlong(data, axes)); });
  };
  return mean;
}

absl::StatusOr<SymbolicType> InferSoftmax(const TypeQuery& query) {
  const SymbolicType& data = query.arguments[0];
  if (!data.dtype.is_float()) return InputError("it takes floating-point numbers");
  TENON_RETURN_IF_ERROR(NormalAxis(query.attributes.Int("axis"), data.rank()).status());
  return data;
}

// A safe softmax gives zeros for a row of -inf.
te::Tensor ComputeSoftmax(const ComputeQuery& query, bool is_safe) {
  const te::Tensor& data = query.arguments[0];
  const int64_t axis = *NormalAxis(query.attributes.Int("axis"), data.rank());
  Exprs rows = query.shape;
  rows[axis] = 1;

  // Less its maximum, a row cannot overflow, and one that is wholly masked stays finite.
  const te::Tensor peak = ReduceAlong("peak", Reducer::kMax, data, {axis}, rows);
  const te::Tensor weight = te::Compute("weight", query.shape, [&](const Exprs& index) {
    loop::Expr shift = peak(BroadcastIndex(rows, query.shape, index));
    if (is_safe) {
      const loop::Expr masked = Like(shift, -std::numeric_limits<double>::infinity());
      shift = Select(Eq(shift, masked), Like(shift, 0), shift);
    }
    return Call(loop::Intrinsic::kExp, {data(index) - shift});
  });
  const te::Tensor total = ReduceAlong("total", Reducer::kSum, weight, {axis}, rows);
  return te::Compute(query.name, query.shape, [&](const Exprs& index) {
    const loop::Expr sum = total(BroadcastIndex(rows, query.shape, index));
    const loop::Expr one = Like(sum, 1);
    return weight(index) * (one / (is_safe ? Select(Eq(sum, Like(sum, 0)), one, sum) : sum));
  });
}

Op Softmax(std::string_view name, bool is_safe) {
  return {
      .name = name,
      .arity = 1,
      .fusion = Fusion::kRow,
      .role = is_safe ? graph::Role::kSafeSoftmax : graph::Role::kSoftmax,
      .attributes = {{"axis", -1}},
      .infer = InferSoftmax,
      .compute = [=](const ComputeQuery& query) { return ComputeSoftmax(query, is_safe); },
  };
}

te::Tensor Converted(const te::Tensor& tensor, DType dtype) {
  return te::Compute(tensor->name, tensor->shape,
                     [&](const Exprs& index) { return Cast(dtype, tensor(index)); });
}

// A kernel has made its halves float32 already, and constant folding has not.
void ComputeHalvesInFloat32(Op& op) {
  op.compute = [compute = op.compute](ComputeQuery query) {
    if (!query.dtype.is_half()) return compute(query);
    const DType dtype = std::exchange(query.dtype, kFloat32);
    query.arguments[0] = Converted(query.arguments[0], kFloat32);
    return Converted(compute(query), dtype);
  };
}

}  // namespace

std::vector<Op> ReductionOps() {
  std::vector<Op> ops = {
      Reduction("sum", Reducer::kSum),
      Reduction("prod", Reducer::kProduct),
      Reduction("min", Reducer::kMin),
      Reduction("max", Reducer::kMax),
      Mean(),
      Softmax("nn.softmax", /*is_safe=*/false),
      Softmax("nn.safe_softmax", /*is_safe=*/true),
  };
  std::ranges::for_each(ops, ComputeHalvesInFloat32);
  return ops;
}

}  // namespace tenon::ops
