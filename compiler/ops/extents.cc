#include "compiler/ops/extents.h"

#include <algorithm>

#include "base/status.h"
#include "compiler/ops/extent_formula.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/reshaping.h"
#include "compiler/ops/shapes.h"

namespace tenon::ops {
namespace {

using graph::ComputeQuery;
using graph::Fusion;
using graph::Op;
using graph::Role;
using graph::SymbolicType;
using graph::TypeQuery;
using loop::Expr;
using loop::Exprs;

Expr ExtentAt(const ComputeQuery& query, size_t argument) {
  return query.arguments[argument]->shape[1];
}

absl::StatusOr<int64_t> AxisOf(const TypeQuery& query) {
  return NormalAxis(query.attributes.Int("axis"), query.arguments[0].rank());
}

int64_t AxisOf(const ComputeQuery& query) {
  return *NormalAxis(query.attributes.Int("axis"), std::ssize(query.shape));
}

te::Tensor Unchanged(const ComputeQuery& query) {
  return te::Compute(query.name, query.shape,
                     [&](const Exprs& index) { return query.arguments[0](index); });
}

// In the formula, xN is the extent of argument N along axes[N].
absl::StatusOr<SymbolicType> InferExtent(const TypeQuery& query) {
  const Ints& axes = query.attributes.List("axes");
  if (axes.size() != query.arguments.size())
    return InputError("it needs an axis for each argument");
  Exprs variables;
  for (const SymbolicType& argument : query.arguments) {
    TENON_ASSIGN_OR_RETURN(const int64_t axis, NormalAxis(axes[variables.size()], argument.rank()));
    variables.push_back(argument.shape[axis]);
  }
  TENON_ASSIGN_OR_RETURN(const Expr extent,
                         ParseExtentFormula(query.attributes.Text("formula"), variables));
  TENON_RETURN_IF_ERROR(query.Require(Le(0, extent), "an extent would be negative"));
  TENON_RETURN_IF_ERROR(
      query.Require(Le(extent, loop::kMaxExtent), "an extent would be too large"));
  return SymbolicType{kUInt8, {0, extent}};
}

// The "shape" attribute, with the arguments after the first in place of its entries of -1.
absl::StatusOr<SymbolicType> StatedType(const TypeQuery& query) {
  const Ints& shape = query.attributes.List("shape");
  if (std::ranges::count(shape, kOpenExtent) + 1 != std::ssize(query.arguments))
    return InputError("it needs an extent for each -1 of its shape");
  SymbolicType result{query.arguments[0].dtype, te::ToExprs(shape)};
  for (size_t axis = 0, next = 1; axis < shape.size(); ++axis) {
    if (shape[axis] != kOpenExtent) continue;
    TENON_ASSIGN_OR_RETURN(result.shape[axis], ExtentIn(query.arguments[next++]));
  }
  TENON_RETURN_IF_ERROR(result.Validate());
  return result;
}

absl::StatusOr<SymbolicType> InferReshape(const TypeQuery& query) {
  TENON_ASSIGN_OR_RETURN(SymbolicType result, StatedType(query));
  TENON_RETURN_IF_ERROR(
      query.Require(Same(Product(result.shape), Product(query.arguments[0].shape)),
                    "its elements cannot become ", result.ToTensorType()));
  return result;
}

absl::StatusOr<SymbolicType> InferBroadcast(const TypeQuery& query) {
  TENON_ASSIGN_OR_RETURN(SymbolicType result, StatedType(query));
  const Exprs& shape = query.arguments[0].shape;
  Expr fits = loop::Bool(shape.size() <= result.shape.size());
  for (int64_t back = 1; back <= std::min(std::ssize(shape), result.rank()); ++back) {
    const Expr& extent = shape.end()[-back];
    fits = And(fits, Or(Same(extent, result.shape.end()[-back]), Eq(extent, 1)));
  }
  TENON_RETURN_IF_ERROR(query.Require(fits, "it does not broadcast to ", result.ToTensorType()));
  return result;
}

// dyn.match(data, extent) is the data, which must have that extent along the axis. Whatever follows
// then knows the two to be equal.
absl::StatusOr<SymbolicType> InferMatch(const TypeQuery& query) {
  SymbolicType result = query.arguments[0];
  TENON_ASSIGN_OR_RETURN(const int64_t axis, AxisOf(query));
  TENON_ASSIGN_OR_RETURN(const Expr extent, ExtentIn(query.arguments[1]));
  TENON_RETURN_IF_ERROR(query.Require(Same(result.shape[axis], extent), "its extent along axis ",
                                      axis, " must be the given one"));
  result.shape[axis] = extent;
  return result;
}

// dyn.require(data, extent) is the data, or fails with its message if the extent is 0.
absl::StatusOr<SymbolicType> InferRequire(const TypeQuery& query) {
  TENON_ASSIGN_OR_RETURN(const Expr holds, ExtentIn(query.arguments[1]));
  TENON_RETURN_IF_ERROR(query.Require(Ne(holds, 0), query.attributes.Text("message")));
  return query.arguments[0];
}

// dyn.slice(data, start, count).
absl::StatusOr<SymbolicType> InferSlice(const TypeQuery& query) {
  SymbolicType result = query.arguments[0];
  TENON_ASSIGN_OR_RETURN(const int64_t axis, AxisOf(query));
  TENON_ASSIGN_OR_RETURN(const Expr start, ExtentIn(query.arguments[1]));
  TENON_ASSIGN_OR_RETURN(const Expr count, ExtentIn(query.arguments[2]));
  const int64_t step = query.attributes.Int("step");
  if (step < -INT32_MAX || step > INT32_MAX) return InputError("its step is too long");
  const Expr& extent = result.shape[axis];
  const Expr is_inside = And(Lt(start, extent), InRange(start + (count - 1) * step, extent));
  TENON_RETURN_IF_ERROR(query.Require(Or(Eq(count, 0), is_inside), "it reaches beyond its data"));
  result.shape[axis] = count;
  return result;
}

te::Tensor ComputeSlice(const ComputeQuery& query) {
  return te::Compute(query.name, query.shape, [&](Exprs index) {
    Expr& position = index[AxisOf(query)];
    position = position * query.attributes.Int("step") + ExtentAt(query, 1);
    return query.arguments[0](index);
  });
}

// dyn.pad(data, value, before, after).
absl::StatusOr<SymbolicType> InferPad(const TypeQuery& query) {
  SymbolicType result = query.arguments[0];
  if (query.arguments[1].rank() != 0) return InputError("its padding value must be a scalar");
  TENON_ASSIGN_OR_RETURN(const int64_t axis, AxisOf(query));
  TENON_ASSIGN_OR_RETURN(const Expr before, ExtentIn(query.arguments[2]));
  TENON_ASSIGN_OR_RETURN(const Expr after, ExtentIn(query.arguments[3]));
  result.shape[axis] = before + result.shape[axis] + after;
  return result;
}

te::Tensor ComputePad(const ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  const int64_t axis = AxisOf(query);
  return te::Compute(query.name, query.shape, [&](Exprs index) {
    index[axis] = index[axis] - ExtentAt(query, 2);
    return IfThenElse(InRange(index[axis], data->shape[axis]), data(index),
                      Cast(query.dtype, query.arguments[1]({})));
  });
}

// An operator on one extent, whose result is int64.
Op OnExtent(std::string_view name, Exprs (*shape)(const Expr& extent),
            Expr (*element)(const Expr& extent, const Exprs& index)) {
  return {
      .name = name,
      .arity = 1,
      .fusion = Fusion::kInjective,
      .infer = [=](const TypeQuery& query) -> absl::StatusOr<SymbolicType> {
        TENON_ASSIGN_OR_RETURN(const Expr extent, ExtentIn(query.arguments[0]));
        return SymbolicType{kInt64, shape(extent)};
      },
      .compute =
          [=](const ComputeQuery& query) {
            return te::Compute(query.name, query.shape, [&](const Exprs& index) {
              return element(ExtentAt(query, 0), index);
            });
          },
      .data_arguments = 0,
  };
}

}  // namespace

absl::StatusOr<te::Expr> ExtentIn(const SymbolicType& argument) {
  if (argument.dtype == kUInt8 && argument.rank() == 2 && loop::AsInt(argument.shape[0]) == 0)
    return argument.shape[1];
  return InputError("it needs an extent, as uint8[0, n], and is given ", argument.ToTensorType());
}

std::vector<Op> ExtentOps() {
  const graph::AttributeSpec shape{"shape", Ints(), true};
  const graph::AttributeSpec axis{"axis", 0, true};
  return {
      {
          .name = "extent",
          .arity = Op::kVariadic,
          .fusion = Fusion::kInjective,
          .role = Role::kExtent,
          .attributes = {{"axes", Ints(), true}, {"formula", "x0"}},
          .infer = InferExtent,
          .compute =
              [](const ComputeQuery& query) {
                return te::Compute(query.name, query.shape,
                                   [](const Exprs&) { return loop::IntConstant(kUInt8, 0); });
              },
          .data_arguments = 0,
      },
      OnExtent(
          "dyn.value", [](const Expr&) { return Exprs(); },
          [](const Expr& extent, const Exprs&) { return extent; }),
      OnExtent(
          "dyn.ramp", [](const Expr& extent) { return Exprs{extent}; },
          [](const Expr&, const Exprs& index) { return index[0]; }),
      {
          .name = "dyn.reshape",
          .arity = Op::kVariadic,
          .fusion = Fusion::kInjective,
          .role = Role::kView,
          .attributes = {shape},
          .infer = InferReshape,
          .compute = ComputeReshape,
          .data_arguments = 1,
      },
      {
          .name = "dyn.broadcast_to",
          .arity = Op::kVariadic,
          .fusion = Fusion::kInjective,
          .role = Role::kRepeat,
          .attributes = {shape},
          .infer = InferBroadcast,
          .compute = ComputeBroadcast,
          .data_arguments = 1,
      },
      {
          .name = "dyn.match",
          .arity = 2,
          .fusion = Fusion::kInjective,
          .role = Role::kView,
          .attributes = {axis},
          .infer = InferMatch,
          .compute = Unchanged,
          .reorder = ReorderAxis,
          .data_arguments = 1,
      },
      {
          .name = "dyn.require",
          .arity = 2,
          .fusion = Fusion::kInjective,
          .attributes = {{"message", "", true}},
          .infer = InferRequire,
          .compute = Unchanged,
          .data_arguments = 1,
      },
      {
          .name = "dyn.slice",
          .arity = 3,
          .fusion = Fusion::kInjective,
          .attributes = {axis, {"step", 1}},
          .infer = InferSlice,
          .compute = ComputeSlice,
          .reorder = ReorderAxis,
          .data_arguments = 1,
      },
      {
          .name = "dyn.pad",
          .arity = 4,
          .fusion = Fusion::kInjective,
          .attributes = {axis},
          .infer = InferPad,
          .compute = ComputePad,
          .reorder = ReorderAxis,
          .data_arguments = 2,
      },
  };
}

}  // namespace tenon::ops
