// Matrix products, plain and with their right side packed (see panels.h).

#include <utility>

#include "base/status.h"
#include "compiler/ops/extents.h"
#include "compiler/ops/panels.h"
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

Exprs DropLast(const Exprs& shape, int64_t count) { return {shape.begin(), shape.end() - count}; }

absl::StatusOr<SymbolicType> ProductType(const TypeQuery& query, const SymbolicType& a,
                                         const SymbolicType& b) {
  TENON_RETURN_IF_ERROR(RequireOneDType({a, b}));
  if (a.dtype.is_bool()) return InputError("it takes numbers");
  if (a.rank() < 2 || b.rank() < 2) return InputError("its arguments need two axes or more");
  const Expr& depth = b.shape[b.rank() - 2];
  TENON_RETURN_IF_ERROR(query.Require(Same(a.shape.back(), depth),
                                      "the extents to sum over differ: ", a.shape.back(), " and ",
                                      depth));
  TENON_ASSIGN_OR_RETURN(Exprs shape,
                         BroadcastShapes(query, DropLast(a.shape, 2), DropLast(b.shape, 2)));
  shape.insert(shape.end(), {a.shape[a.rank() - 2], b.shape.back()});
  return SymbolicType{a.dtype, shape};
}

// The element of a stack of matrices, at `tail` within the one that `index` broadcasts from.
Expr InMatrix(const ComputeQuery& query, const te::Tensor& stack, const Exprs& index,
              const Exprs& tail) {
  Exprs position = BroadcastIndex(DropLast(stack->shape, std::ssize(tail)),
                                  DropLast(query.shape, 2), DropLast(index, 2));
  position.insert(position.end(), tail.begin(), tail.end());
  return stack(position);
}

// `right_index` says where in its matrix the right side keeps row k of a column.
te::Tensor Multiply(
    const ComputeQuery& query,
    absl::FunctionRef<Exprs(const Expr& k, const Expr& column)> right_index,
    absl::FunctionRef<Expr(const Expr& left, const Expr& right)> term = loop::operator*) {
  const te::Tensor& left = query.arguments[0];
  return te::Reduce(
      query.name, query.shape, te::Reducer::kSum, {left->shape.back()},
      [&](const Exprs& index, const Exprs& k) {
        return term(InMatrix(query, left, index, {index[index.size() - 2], k[0]}),
                    InMatrix(query, query.arguments[1], index, right_index(k[0], index.back())));
      });
}

te::Tensor ComputeMatmul(const ComputeQuery& query) {
  return Multiply(query, [](const Expr& k, const Expr& column) { return Exprs{k, column}; });
}

absl::StatusOr<SymbolicType> InferDense(const TypeQuery& query) {
  const SymbolicType& weight = query.arguments[1];
  if (weight.rank() != 2) return InputError("its weight must have two axes");
  TENON_RETURN_IF_ERROR(CheckOutputDType(query.attributes, weight.dtype));
  TENON_RETURN_IF_ERROR(RequireStated(query, "units", weight.shape[0]));
  return ProductType(query, query.arguments[0], {weight.dtype, {weight.shape[1], weight.shape[0]}});
}

te::Tensor ComputeDense(const ComputeQuery& query) {
  return Multiply(query, [](const Expr& k, const Expr& column) { return Exprs{column, k}; });
}

absl::StatusOr<SymbolicType> InferPanels(const TypeQuery& query) {
  const SymbolicType& matrix = query.arguments[0];
  const int64_t width = query.attributes.Int("width");
  Exprs shape = DropLast(matrix.shape, 2);
  shape.insert(shape.end(),
               {CeilDiv(matrix.shape.back(), width), matrix.shape[matrix.rank() - 2], width});
  return SymbolicType{matrix.dtype, shape};
}

te::Tensor ComputePanels(const ComputeQuery& query) {
  const te::Tensor& matrix = query.arguments[0];
  return te::Compute(query.name, query.shape, [&](const Exprs& index) {
    const auto tail = index.end() - 3;
    const Expr column = tail[0] * query.shape.back() + tail[2];
    Exprs source(index.begin(), tail);
    source.insert(source.end(), {tail[1], column});
    return IfThenElse(Lt(column, matrix->shape.back()), matrix(source),
                      loop::Constant(query.dtype, 0));
  });
}

// packed_open.matmul takes its number of columns as a third argument.
absl::StatusOr<SymbolicType> InferPackedMatmul(const TypeQuery& query) {
  const SymbolicType& panels = query.arguments[1];
  Exprs unpacked = DropLast(panels.shape, 3);
  const Expr columns =
      query.arguments.size() > 2 ? *ExtentIn(query.arguments[2]) : query.attributes.Int("columns");
  unpacked.insert(unpacked.end(), {panels.shape[panels.rank() - 2], columns});
  TENON_RETURN_IF_ERROR(
      query.Require(Same(panels.shape[panels.rank() - 3], CeilDiv(columns, panels.shape.back())),
                    "its panels do not hold its columns"));
  return ProductType(query, query.arguments[0], {query.arguments[0].dtype, unpacked});
}

// For panels whose rows are not those of the depth.
absl::StatusOr<SymbolicType> InferForDepthOfLeft(const TypeQuery& query, DType sums) {
  const Exprs& left = query.arguments[0].shape;
  Exprs right = DropLast(query.arguments[1].shape, 3);
  right.insert(right.end(), {left.back(), query.attributes.Int("columns")});
  return ProductType(query, {sums, left}, {sums, right});
}

te::Tensor ComputePackedMatmul(const ComputeQuery& query) {
  const PanelLayout layout(query.attributes, query.arguments[1]->shape);
  const Expr& depth = query.arguments[0]->shape.back();
  return Multiply(
      query, [&](const Expr& k, const Expr& column) { return layout.Index(0, depth, k, column); },
      [&](const Expr& left, const Expr& right) { return layout.Term(left, right); });
}

// Its arguments are the left side, and the panels of one matrix's codes, scales and zero points.
te::Tensor ComputeCodedMatmul(const ComputeQuery& query) {
  const te::Tensors& arguments = query.arguments;
  const PanelLayout layout(query.attributes, arguments[1]->shape);
  const int64_t bits = query.attributes.Int("bits");
  const auto weight = [&](const Expr& k, const Expr& column) {
    const auto of_block = [&](const te::Tensor& values) {
      const Expr block = FloorDiv(k, query.attributes.Int("block_size"));
      return Cast(kFloat32,
                  values(values.rank() == 0 ? Exprs() : layout.Index(0, 0, block, column)));
    };
    const Expr byte = Cast(kInt32, arguments[1](layout.Index(0, 0, FloorDiv(k, 8 / bits), column)));
    const Expr code =
        And(Binary(loop::BinaryOp::kShiftRight, byte, Cast(kInt32, FloorMod(k, 8 / bits) * bits)),
            loop::IntConstant(kInt32, (1 << bits) - 1));
    return (Cast(kFloat32, code) - of_block(arguments[3])) * of_block(arguments[2]);
  };
  return te::Reduce(query.name, query.shape, te::Reducer::kSum, {arguments[0]->shape.back()},
                    [&](Exprs index, const Exprs& k) {
                      const Expr column = std::exchange(index.back(), k[0]);
                      return arguments[0](index) * weight(k[0], column);
                    });
}

}  // namespace

std::vector<Op> ProductOps() {
  return {
      {
          .name = "matmul",
          .arity = 2,
          .fusion = Fusion::kWindow,
          .role = graph::Role::kMatrixProduct,
          .infer =
              [](const TypeQuery& q) { return ProductType(q, q.arguments[0], q.arguments[1]); },
          .compute = ComputeMatmul,
      },
      {
          .name = "nn.dense",
          .arity = 2,
          .fusion = Fusion::kWindow,
          .role = graph::Role::kTransposedProduct,
          .attributes = {{"units", 0}, {"out_dtype", ""}},
          .infer = InferDense,
          .compute = ComputeDense,
      },
      {
          .name = "packed.panels",
          .arity = 1,
          .fusion = Fusion::kInjective,
          .attributes = {{"width", 0, true}},
          .infer = InferPanels,
          .compute = ComputePanels,
          .internal = true,
      },
      {
          .name = "packed.matmul",
          .arity = 2,
          .fusion = Fusion::kPacked,
          .role = graph::Role::kMatrixProduct,
          .attributes = {{"columns", 0, true}},
          .infer = InferPackedMatmul,
          .compute = ComputePackedMatmul,
          .internal = true,
      },
      {
          .name = "packed_open.matmul",
          .arity = 3,
          .fusion = Fusion::kPacked,
          .role = graph::Role::kMatrixProduct,
          .infer = InferPackedMatmul,
          .compute = ComputePackedMatmul,
          .data_arguments = 2,
          .internal = true,
      },
      {
          .name = "coded.matmul",
          .arity = 4,
          .fusion = Fusion::kPacked,
          .role = graph::Role::kMatrixProduct,
          .attributes = {{"columns", 0, true}, {"block_size", 0, true}, {"bits", 0, true}},
          .infer = [](const TypeQuery& q) { return InferForDepthOfLeft(q, kFloat32); },
          .compute = ComputeCodedMatmul,
          .internal = true,
      },
      {
          .name = "grouped.matmul",
          .arity = 2,
          .fusion = Fusion::kPacked,
          .role = graph::Role::kMatrixProduct,
          .attributes = PanelLayout::WithGroupAttributes({{"columns", 0, true}}),
          .infer =
              [](const TypeQuery& q) {
                const PanelLayout layout(q.attributes, q.arguments[1].shape);
                return InferForDepthOfLeft(q, layout.SumsOf(q.arguments[0].dtype));
              },
          .compute = ComputePackedMatmul,
          .internal = true,
      },
  };
}

}  // namespace tenon::ops
