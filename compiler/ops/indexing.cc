// Operators that read at indices which come from data. Every such index is checked.

#include <algorithm>

#include "base/status.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/shapes.h"

namespace tenon::ops {
namespace {

using graph::ComputeQuery;
using graph::Fusion;
using graph::Op;
using graph::TypeQuery;
using loop::Exprs;

// A bad index is replaced by 0, so there must be an element there.
absl::StatusOr<TensorType> IndexedType(const TypeQuery& query, Shape shape) {
  TensorType result{query.arguments[0].dtype, std::move(shape)};
  if (!query.arguments[1].dtype.is_integer()) return InputError("its indices must be integers");
  TENON_RETURN_IF_ERROR(Validate(result));
  if (query.arguments[0].element_count() == 0 && result.element_count() > 0) {
    return InputError("an empty tensor has no element to take");
  }
  return result;
}

int64_t ExtentOfAxis(const TypeQuery& query) {
  const TensorType& data = query.arguments[0];
  return data.shape[*NormalAxis(query.attributes.Int("axis"), data.rank())];
}

absl::StatusOr<TensorType> InferTake(const TypeQuery& query) {
  Shape shape = query.arguments[0].shape;
  const Shape& indices = query.arguments[1].shape;
  TENON_ASSIGN_OR_RETURN(const int64_t axis,
                         NormalAxis(query.attributes.Int("axis"), std::ssize(shape)));
  shape.insert(shape.erase(shape.begin() + axis), indices.begin(), indices.end());
  return IndexedType(query, shape);
}

te::Tensor ComputeTake(const ComputeQuery& query) {
  const te::Tensor& data = query.arguments[0];
  const te::Tensor& indices = query.arguments[1];
  const int64_t axis = *NormalAxis(query.attributes.Int("axis"), data.rank());
  return te::Compute(query.name, query.shape, [&](Exprs index) {
    const auto first = index.begin() + axis;
    const auto last = first + indices.rank();
    const loop::Expr chosen =
        CheckedIndex(indices(Exprs(first, last)), data->shape[axis], query.check);
    index.insert(index.erase(first, last), chosen);
    return data(index);
  });
}

absl::StatusOr<TensorType> InferGather(const TypeQuery& query) {
  const TensorType& data = query.arguments[0];
  const TensorType& indices = query.arguments[1];
  TENON_ASSIGN_OR_RETURN(const int64_t axis, NormalAxis(query.attributes.Int("axis"), data.rank()));
  if (indices.rank() != data.rank()) return InputError("its arguments must have one rank");
  for (int64_t i = 0; i < data.rank(); ++i) {
    if (i != axis && indices.shape[i] > data.shape[i]) {
      return InputError("its indices are longer than its data along axis ", i);
    }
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
absl::StatusOr<TensorType> InferGatherNd(const TypeQuery& query) {
  const Shape& data = query.arguments[0].shape;
  const Shape& indices = query.arguments[1].shape;
  const int64_t batch = query.attributes.Int("batch_dims");
  if (batch < 0 || batch >= std::ssize(indices) || indices[0] < 1 ||
      batch + indices[0] > std::ssize(data) ||
      !std::equal(data.begin(), data.begin() + batch, indices.begin() + 1)) {
    return InputError("its indices do not fit its data, with ", batch, " batch axes");
  }
  Shape shape(indices.begin() + 1, indices.end());
  shape.insert(shape.end(), data.begin() + batch + indices[0], data.end());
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

int64_t LeastIndexedExtent(const TypeQuery& query) {
  const auto first = query.arguments[0].shape.begin() + query.attributes.Int("batch_dims");
  return *std::min_element(first, first + query.arguments[1].shape[0]);
}

}  // namespace

std::vector<Op> IndexingOps() {
  return {
      {
          .name = "take",
          .arity = 2,
          .fusion = Fusion::kInjective,
          .attributes = {{"axis", 0, true}},
          .infer = InferTake,
          .compute = ComputeTake,
          .index_limit = ExtentOfAxis,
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
