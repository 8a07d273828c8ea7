// Between floats and integers of few bits.

#include "compiler/ops/quantization.h"

#include <algorithm>
#include <optional>

#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/ops/registry.h"
#include "compiler/ops/shapes.h"

namespace tenon::ops {
namespace {

using graph::ComputeQuery;
using graph::SymbolicType;
using graph::TypeQuery;
using loop::Expr;
using loop::Exprs;

absl::StatusOr<SymbolicType> InferQuantize(const TypeQuery& query) {
  const SymbolicType& x = query.arguments[0];
  const SymbolicType& zero = query.arguments[1];
  if (!x.dtype.is_float() || !zero.dtype.is_integer() || zero.dtype.bits > 16)
    return InputError("it takes floats, and a zero point of 8 or 16 bits");
  TENON_ASSIGN_OR_RETURN(const Exprs shape, BroadcastShapes(query, x.shape, zero.shape));
  return SymbolicType{zero.dtype, shape};
}

te::Tensor ComputeQuantize(const ComputeQuery& query) {
  return te::Compute(query.name, query.shape, [&](const Exprs& index) {
    const auto read = [&](const te::Tensor& tensor, DType dtype) {
      return Cast(dtype, tensor(BroadcastIndex(tensor->shape, query.shape, index)));
    };
    const Expr zero = read(query.arguments[1], kInt32);
    const Expr low = Cast(kFloat32, Cast(kInt32, loop::Lowest(query.dtype)) - zero);
    const Expr high = Cast(kFloat32, Cast(kInt32, loop::Highest(query.dtype)) - zero);
    Expr x = read(query.arguments[0], kFloat32);
    x = Select(Lt(low, x), x, low);
    x = Select(Lt(x, high), x, high);
    return Cast(query.dtype, Reinterpret(kInt32, x + Like(x, kRoundingShifter)) + zero);
  });
}

absl::StatusOr<SymbolicType> InferDequantizeBlocks(const TypeQuery& query) {
  const SymbolicType& codes = query.arguments[0];
  const int64_t bits = query.attributes.Int("bits");
  const int64_t block_size = query.attributes.Int("block_size");
  if (codes.dtype != kUInt8 || !query.arguments[1].dtype.is_float())
    return InputError("its codes must be uint8, and its scales floats");
  if (bits != 2 && bits != 4 && bits != 8) return InputError("bits must be 2, 4 or 8");
  if (block_size < 1 || block_size > loop::kMaxExtent)
    return InputError("block_size must be from 1 to 2^40");
  TENON_ASSIGN_OR_RETURN(const int64_t axis,
                         NormalAxis(query.attributes.Int("axis"), codes.rank()));
  Exprs blocks = codes.shape;
  blocks[axis] = CeilDiv(blocks[axis], block_size);
  for (const int argument : {1, 2}) {
    const Exprs& shape = query.arguments[argument].shape;
    if (argument == 2 && shape.empty()) continue;
    Expr fits = loop::Bool(shape.size() == blocks.size());
    for (size_t i = 0; i < std::min(shape.size(), blocks.size()); ++i)
      fits = And(fits, Same(shape[i], blocks[i]));
    TENON_RETURN_IF_ERROR(query.Require(fits, "it needs one ",
                                        argument == 1 ? "scale" : "zero point",
                                        " for each block of ", block_size));
  }
  return SymbolicType{query.arguments[1].dtype, codes.shape};
}

te::Tensor ComputeDequantizeBlocks(const ComputeQuery& query) {
  const int64_t axis = *NormalAxis(query.attributes.Int("axis"), std::ssize(query.shape));
  const Expr mask = loop::IntConstant(kUInt8, (1 << query.attributes.Int("bits")) - 1);
  const DType dtype = query.dtype.is_half() ? kFloat32 : query.dtype;
  return te::Compute(query.name, query.shape, [&](const Exprs& index) {
    Exprs block = index;
    block[axis] = FloorDiv(index[axis], query.attributes.Int("block_size"));
    const te::Tensor& zeros = query.arguments[2];
    const Expr centred = Cast(dtype, And(query.arguments[0](index), mask)) -
                         Cast(dtype, zeros(zeros.rank() == 0 ? Exprs() : block));
    return Cast(query.dtype, centred * Cast(dtype, query.arguments[1](block)));
  });
}

}  // namespace

graph::Expr QuantizationCentredBy(const graph::Expr& call) {
  if (!call->Calls("subtract") || call->dtype() != kInt32 || call->operands[1]->rank() > 0 ||
      !call->operands[0]->Calls(graph::Role::kConvert))
    return nullptr;
  const graph::Expr& integers = call->operands[0]->operands[0];
  if (!integers->Calls(kQuantize) || integers->operands[1]->rank() > 0) return nullptr;
  const std::optional<double> zero = graph::ScalarOf(call->operands[1]);
  return zero && zero == graph::ScalarOf(integers->operands[1]) ? integers : nullptr;
}

std::vector<graph::Op> QuantizationOps() {
  return {
      {
          .name = kQuantize,
          .arity = 2,
          .fusion = graph::Fusion::kElementwise,
          .infer = InferQuantize,
          .compute = ComputeQuantize,
      },
      {
          .name = kDequantizeBlocks,
          .arity = 3,
          .fusion = graph::Fusion::kInjective,
          .attributes = {{"axis", 0, true}, {"block_size", 0, true}, {"bits", 8}},
          .infer = InferDequantizeBlocks,
          .compute = ComputeDequantizeBlocks,
      },
  };
}

}  // namespace tenon::ops
