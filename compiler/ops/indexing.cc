// Operators that read at indices which come from data. Every such index is checked, or
// brought into range.

#include <cstdint>
#include <numeric>
#include <optional>

#include "base/status.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/shapes.h"

namespace tenon::ops {
namespace {

using graph::ComputeQuery;
using graph::Fusion;
using graph::Op;
using graph::SymbolicType;
using graph::TypeQuery;
using loop::Expr;
using loop::Exprs;

// The default of take's axis: it takes from all the elements, in row-major order.
constexpr int64_t kNoAxis = INT64_MIN;

Expr IsEmpty(const Exprs& shape) {
  Expr empty = loop::Bool(false);
  for (const Expr& extent : shape) empty = Or(empty, Eq(extent, 0));
  return empty;
}

// A bad index is replaced by 0, so there must be an element there.
absl::StatusOr<SymbolicType> IndexedType(const TypeQuery& query, Exprs shape) {
  if (!query.arguments[1].dtype.is_integer()) return InputError("its indices must be integers");
  TENON_RETURN_IF_ERROR(query.Require(Or(Not(IsEmpty(query.arguments[0].shape)), IsEmpty(shape)),
                                      "an empty tensor has no element to take"));
  return SymbolicType{query.arguments[0].dtype, std::move(shape)};
}

Expr ExtentOfAxis(const TypeQuery& query) {
  const SymbolicType& data = query.arguments[0];
  const int64_t axis = query.attributes.Int("axis");
  return axis == kNoAxis ? Product(data.shape) : data.shape[*NormalAxis(axis, data.rank())];
}

absl::StatusOr<SymbolicType> InferTake(const TypeQuery& query) {
  const std::string& mode = query.attributes.Text("mode");
  if (mode != "fast" && mode != "clip" && mode != "wrap") {
    return InputError("its mode \"", mode, "\" must be fast, clip or wrap");
  }
  if (query.attributes.Int("batch_dims") != 0) return Unsupported("batch_dims is not supported");
  Exprs shape = query.arguments[0].shape;
  const Exprs& indices = query.arguments[1].shape;
  if (query.attributes.Int("axis") == kNoAxis) return IndexedType(query, indices);
  TENON_ASSIGN_OR_RETURN(const int64_t axis,
                         NormalAxis(query.attributes.Int("axis"), std::ssize(shape)));
  shape.insert(shape.erase(shape.begin() + axis), indices.begin(), indices.end());
  return IndexedType(query, shape);
}

// The position within `extent` that an index of take's means.
Expr TakenIndex(const ComputeQuery& query, const Expr& given, const Expr& extent) {
  const std::string& mode = query.attributes.Text("mode");
  if (mode == "fast") return CheckedIndex(given, extent, query.check);
  // The upper half of uint64 must not become negative.
  const DType wide = given->dtype.is_signed() ? kInt64 : kUInt64;
  const Expr index = Cast(wide, given);
  if (mode == "wrap") return Cast(loop::kIndex, FloorMod(index, Cast(wide, extent)));
  return Cast(loop::kIndex, Min(Max(index, loop::IntConstant(wide, 0)), Cast(wide, extent - 1)));
}

te::Tensor ComputeTake(const ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  const te::Tensor& indices = query.arguments[1];
  if (query.attributes.Int("axis") == kNoAxis) {
    return te::Compute(query.name, query.shape, [&](const Exprs& index) {
      return data(Unflatten(TakenIndex(query, indices(index), Product(data->shape)), data->shape));
    });
  }
  const int64_t axis = *NormalAxis(query.attributes.Int("axis"), data.rank());
  return te::Compute(query.name, query.shape, [&](Exprs index) {
    const auto first = index.begin() + axis;
    const auto last = first + indices.rank();
    const Expr chosen = TakenIndex(query, indices(Exprs(first, last)), data->shape[axis]);
    index.insert(index.erase(first, last), chosen);
    return data(index);
  });
}

absl::StatusOr<SymbolicType> InferGather(const TypeQuery& query) {
  const SymbolicType& data = query.arguments[0];
  const SymbolicType& indices = query.arguments[1];
  TENON_ASSIGN_OR_RETURN(const int64_t axis, NormalAxis(query.attributes.Int("axis"), data.rank()));
  if (indices.rank() != data.rank()) return InputError("its arguments must have one rank");
  for (int64_t i = 0; i < data.rank(); ++i) {
    if (i == axis) continue;
    TENON_RETURN_IF_ERROR(query.Require(Le(indices.shape[i], data.shape[i]),
                                        "its indices are longer than its data along axis ", i));
  }
  return IndexedType(query, indices.shape);
}

te::Tensor ComputeGather(const ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  const int64_t axis = *NormalAxis(query.attributes.Int("axis"), data.rank());
  return te::Compute(query.name, query.shape, [&](Exprs index) {
    index[axis] = CheckedIndex(query.arguments[1](index), data->shape[axis], query.check);
    return data(index);
  });
}

// data[B..., X0, ..., Xm-1, rest...] and indices[m, B..., Y...] give [B..., Y..., rest...].
absl::StatusOr<SymbolicType> InferGatherNd(const TypeQuery& query) {
  const Exprs& data = query.arguments[0].shape;
  const Exprs& indices = query.arguments[1].shape;
  const int64_t batch = query.attributes.Int("batch_dims");
  const std::optional<int64_t> depth = indices.empty() ? 0 : loop::AsInt(indices[0]);
  if (!depth) return InputError("the first extent of its indices decides its rank, and is open");
  Expr fits = loop::Bool(batch >= 0 && batch < std::ssize(indices) && *depth >= 1 &&
                         batch + *depth <= std::ssize(data));
  for (int64_t i = 0; i < batch && loop::AsInt(fits) != 0; ++i) {
    fits = And(fits, Same(data[i], indices[1 + i]));
  }
  TENON_RETURN_IF_ERROR(
      query.Require(fits, "its indices do not fit its data, with ", batch, " batch axes"));
  Exprs shape(indices.begin() + 1, indices.end());
  shape.insert(shape.end(), data.begin() + batch + *depth, data.end());
  return IndexedType(query, shape);
}

te::Tensor ComputeGatherNd(const ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  const te::Tensor& indices = query.arguments[1];
  const int64_t batch = query.attributes.Int("batch_dims");
  return te::Compute(query.name, query.shape, [&](const Exprs& index) {
    const auto rest = index.begin() + indices.rank() - 1;
    Exprs source(index.begin(), index.begin() + batch);
    for (int64_t m = 0; m < loop::IntValue(indices->shape[0]); ++m) {
      Exprs position = {m};
      position.insert(position.end(), index.begin(), rest);
      source.push_back(CheckedIndex(indices(position), data->shape[batch + m], query.check));
    }
    source.insert(source.end(), rest, index.end());
    return data(source);
  });
}

Expr LeastIndexedExtent(const TypeQuery& query) {
  const auto first = query.arguments[0].shape.begin() + query.attributes.Int("batch_dims");
  return std::accumulate(first, first + loop::IntValue(query.arguments[1].shape[0]), *first,
                         loop::Min);
}

}  // namespace

std::vector<Op> IndexingOps() {
  return {
      {
          .name = "take",
          .arity = 2,
          .fusion = Fusion::kInjective,
          .attributes = {{"axis", kNoAxis}, {"mode", "fast"}, {"batch_dims", 0}},
          .infer = InferTake,
          .compute = ComputeTake,
          .index_limit = ExtentOfAxis,
          .reorder = ReorderAxis,
      },
      {
          .name = "gather",
          .arity = 2,
          .fusion = Fusion::kInjective,
          .attributes = {{"axis", 0, true}},
          .infer = InferGather,
          .compute = ComputeGather,
          .index_limit = ExtentOfAxis,
      },
      {
          .name = "gather_nd",
          .arity = 2,
          .fusion = Fusion::kInjective,
          .attributes = {{"batch_dims", 0}},
          .infer = InferGatherNd,
          .compute = ComputeGatherNd,
          .index_limit = LeastIndexedExtent,
      },
  };
}

}  // namespace tenon::ops
