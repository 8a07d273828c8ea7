// Operators that write at indices which come from data. They update their first argument in place,
// and apply the updates of any one element in order, so the last of them wins.

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "base/status.h"
#include "compiler/ops/loop_writer.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/shapes.h"

namespace tenon::ops {
namespace {

using graph::ComputeQuery;
using graph::Fusion;
using graph::SymbolicType;
using graph::TypeQuery;
using loop::Buffer;
using loop::Expr;
using loop::Exprs;

// Neighbours along the last axis that are updated together. Different bands never meet.
constexpr int64_t kBand = 256;

// What the two rules share. A bad index is replaced by 0, so there must be an element there.
absl::StatusOr<SymbolicType> ScatteredType(const TypeQuery& query) {
  const SymbolicType& data = query.arguments[0];
  const SymbolicType& updates = query.arguments[2];
  const std::string& mode = query.attributes.Text("mode");
  if (mode != "update" && mode != "add" && mode != "mul" && mode != "min" && mode != "max")
    return InputError("its mode \"", mode, "\" must be update, add, mul, min or max");
  if (!query.arguments[1].dtype.is_integer()) return InputError("its indices must be integers");
  TENON_RETURN_IF_ERROR(RequireOneDType({data, updates}));
  TENON_RETURN_IF_ERROR(query.Require(Or(Lt(0, Product(data.shape)), Eq(Product(updates.shape), 0)),
                                      "an empty tensor has no element to update"));
  return data;
}

Expr AreSame(const Exprs& a, const Exprs& b) {
  Expr same = loop::Bool(a.size() == b.size());
  for (size_t i = 0; i < a.size() && i < b.size(); ++i) same = And(same, Same(a[i], b[i]));
  return same;
}

Expr Updated(const ComputeQuery& query, const Expr& old, const Expr& update) {
  const std::string& mode = query.attributes.Text("mode");
  if (mode == "update") return update;
  if (query.dtype.is_bool())
    return mode == "add" || mode == "max" ? Or(old, update) : And(old, update);
  if (mode == "add") return old + update;
  if (mode == "mul") return old * update;
  return mode == "min" ? Min(old, update) : Max(old, update);
}

// data[X0, ..., Xm-1, rest...], indices[m, Y...] and updates[Y..., rest...].
absl::StatusOr<SymbolicType> InferScatterNd(const TypeQuery& query) {
  const Exprs& data = query.arguments[0].shape;
  const Exprs& indices = query.arguments[1].shape;
  const std::optional<int64_t> depth = indices.empty() ? 0 : loop::AsInt(indices[0]);
  if (!depth) return InputError("the first extent of its indices must not be open");
  if (*depth < 1 || *depth > std::ssize(data)) return InputError("its indices do not fit its data");
  Exprs updates(indices.begin() + 1, indices.end());
  updates.insert(updates.end(), data.begin() + *depth, data.end());
  TENON_RETURN_IF_ERROR(query.Require(AreSame(updates, query.arguments[2].shape),
                                      "its updates do not fit its indices and its data"));
  return ScatteredType(query);
}

loop::Stmt ScatterNd(const ComputeQuery& query, const Buffer& result) {
  const te::Tensor& indices = query.arguments[1];
  const int64_t depth = IntValue(indices->shape[0]);
  const Expr count = loop::Product({indices->shape.begin() + 1, indices->shape.end()});
  const Expr length = loop::Product({query.shape.begin() + depth, query.shape.end()});
  LoopWriter code;
  code.Parallel("band", CeilDiv(length, kBand), [&](const Expr& band) {
    const Expr width =
        AsInt(length).value_or(INT64_MAX) <= kBand ? length : Min(length - band * kBand, kBand);
    code.For("update", count, [&](const Expr& update) {
      Expr row = 0;
      for (int64_t axis = 0; axis < depth; ++axis) {
        row = row * query.shape[axis] +
              CheckedIndex(indices({axis * count + update}), query.shape[axis], query.check);
      }
      const Expr start = code.Let("start", row * length + band * kBand);
      code.Vectors("j", width, [&](const Expr& j) {
        code.Store(result, start + j,
                   Updated(query, At(result, start + j),
                           query.arguments[2]({update * length + band * kBand + j})));
      });
    });
  });
  return std::move(code).Finish();
}

absl::StatusOr<SymbolicType> InferScatterElements(const TypeQuery& query) {
  const SymbolicType& data = query.arguments[0];
  const SymbolicType& indices = query.arguments[1];
  TENON_ASSIGN_OR_RETURN(const int64_t axis, NormalAxis(query.attributes.Int("axis"), data.rank()));
  TENON_RETURN_IF_ERROR(
      query.Require(And(loop::Bool(indices.rank() == data.rank()),
                        AreSame(indices.shape, query.arguments[2].shape)),
                    "its indices and updates must have one shape, of its data's rank"));
  for (int64_t i = 0; i < data.rank(); ++i) {
    if (i == axis) continue;
    TENON_RETURN_IF_ERROR(query.Require(Le(indices.shape[i], data.shape[i]),
                                        "its indices are longer than its data along axis ", i));
  }
  return ScatteredType(query);
}

// Only updates of one line along the axis can meet.
loop::Stmt ScatterElements(const ComputeQuery& query, const Buffer& result) {
  const te::Tensor& indices = query.arguments[1];
  const int64_t axis = *NormalAxis(query.attributes.Int("axis"), indices.rank());
  const bool is_last = axis == indices.rank() - 1;
  Exprs bands = indices->shape;
  bands.back() = CeilDiv(bands.back(), kBand);
  bands[axis] = 1;
  LoopWriter code;
  code.Parallel("band", Product(bands), [&](const Expr& band) {
    Exprs corner = Unflatten(band, bands);
    corner.back() = corner.back() * kBand;
    for (Expr& coordinate : corner) coordinate = code.Let("corner", coordinate);
    const Expr width = is_last ? 1 : Min(indices->shape.back() - corner.back(), kBand);
    code.For("i", indices->shape[axis], [&](const Expr& i) {
      code.For("j", width, [&](const Expr& j) {
        Exprs source = corner;
        source.back() = source.back() + j;
        source[axis] = i;
        Exprs target = source;
        target[axis] = CheckedIndex(indices(source), query.shape[axis], query.check);
        const Expr position = code.Let("position", FlatIndex(target, query.shape));
        code.Store(result, position,
                   Updated(query, At(result, position), query.arguments[2](source)));
      });
    });
  });
  return std::move(code).Finish();
}

Expr LeastIndexedExtent(const TypeQuery& query) {
  const Exprs& shape = query.arguments[0].shape;
  Expr least = shape[0];
  for (int64_t axis = 1; axis < IntValue(query.arguments[1].shape[0]); ++axis)
    least = Min(least, shape[axis]);
  return least;
}

Expr ExtentOfAxis(const TypeQuery& query) {
  const SymbolicType& data = query.arguments[0];
  return data.shape[*NormalAxis(query.attributes.Int("axis"), data.rank())];
}

}  // namespace

std::vector<graph::Op> ScatterOps() {
  return {
      {
          .name = "scatter_nd",
          .arity = 3,
          .fusion = Fusion::kOpaque,
          .attributes = {{"mode", "update"}},
          .infer = InferScatterNd,
          .loops = ScatterNd,
          .updates_in_place = true,
          .index_limit = LeastIndexedExtent,
      },
      {
          .name = "scatter_elements",
          .arity = 3,
          .fusion = Fusion::kOpaque,
          .attributes = {{"axis", 0}, {"mode", "update"}},
          .infer = InferScatterElements,
          .loops = ScatterElements,
          .updates_in_place = true,
          .index_limit = ExtentOfAxis,
      },
  };
}

}  // namespace tenon::ops
