#include "compiler/backends/cpu/passes/pack_codes.h"

#include <optional>
#include <string>
#include <utility>

#include "base/status.h"
#include "compiler/backends/cpu/dot_product.h"
#include "compiler/backends/cpu/passes/passes.h"
#include "compiler/backends/cpu/strategies/coarse_product.h"
#include "compiler/backends/quantized.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op.h"
#include "compiler/graph/op_call.h"
#include "compiler/graph/walk.h"
#include "compiler/loop/fold.h"
#include "compiler/ops/coarse.h"
#include "compiler/ops/moves.h"
#include "compiler/ops/quantization.h"
#include "compiler/ops/shapes.h"

namespace tenon::backends {
namespace {

using graph::Expr;
using graph::Ints;
using graph::Role;
using ops::Builder;
using ops::Built;

// Smaller blocks have scales that outweigh what the codes save.
constexpr int64_t kLeastBlockSize = 8;

// The operands of a dequantize_blocks whose result is [depth, columns], in blocks of the depth.
struct Codes {
  Built codes;
  Built scales;
  Built zeros;
  int64_t block_size;
  int64_t bits;
};

bool WidensHalves(const Expr& call) {
  return call->Calls(Role::kConvert) && call->operands[0]->dtype().is_half();
}

std::optional<Codes> InBlocks(const Builder& build, Expr matrix) {
  Ints order = {0, 1};
  for (; matrix->Calls(Role::kPermute) || WidensHalves(matrix);
       matrix = Expr(matrix->operands[0])) {
    if (matrix->Calls(Role::kPermute) && *ops::Permutation(matrix->attributes(), 2) == Ints{1, 0})
      std::swap(order[0], order[1]);
  }
  if (!matrix->Calls(ops::kDequantizeBlocks)) return std::nullopt;
  const graph::Attributes& attributes = matrix->attributes();
  if (*ops::NormalAxis(attributes.Int("axis"), 2) != order[0] ||
      attributes.Int("block_size") < kLeastBlockSize)
    return std::nullopt;
  const auto operand = [&](int i) {
    const Expr& own = matrix->operands[i];
    return own->rank() == 0 ? own : build.Transpose(own, order);
  };
  return Codes{operand(0), operand(1), operand(2), attributes.Int("block_size"),
               attributes.Int("bits")};
}

// Bytes with a scale for each column or for all, as one block.
std::optional<Codes> InColumns(const Builder& build, const Expr& matrix) {
  const std::optional<Quantized> weights = Quantized::Of(matrix);
  if (!weights || weights->VariesAlong(0)) return std::nullopt;
  const auto as_code = [&](const Expr& integers) {
    const Expr middle = ops::Scalar(kUInt8, weights->bytes->dtype().is_signed() ? 128 : 0);
    return build("add", {build.Cast(integers, kUInt8), middle});
  };
  const auto as_row = [&](const Built& values) {
    return build("broadcast_to", {values}, {{"shape", Ints{1, matrix->shape()[1]}}});
  };
  return Codes{as_code(weights->bytes),
               as_row(weights->scale ? weights->scale : ops::Scalar(kFloat32, 1)),
               as_row(as_code(weights->zero)), matrix->shape()[0], 8};
}

// Puts each run of 8 / bits rows in one row of bytes.
Built InBytes(const Builder& build, const Built& codes, const Shape& shape, int64_t bits) {
  const int64_t fields = 8 / bits;
  const Built whole =
      build("nn.pad", {codes, ops::Scalar(kUInt8, 0)},
            {{"pad_width", Ints{0, loop::RoundUp(shape[0], fields) - shape[0], 0, 0}}});
  Built bytes = ops::Scalar(kUInt8, 0);
  for (int64_t field = 0; field < fields; ++field) {
    const Built rows = build("strided_slice", {whole},
                             {{"begin", Ints{field}},
                              {"end", Ints{INT64_MAX}},
                              {"strides", Ints{fields}},
                              {"axes", Ints{0}}});
    const Built low = build("bitwise_and", {rows, ops::Scalar(kUInt8, (1 << bits) - 1)});
    const Expr shift = ops::Scalar(kUInt8, static_cast<double>(field * bits));
    bytes = build("bitwise_or", {bytes, build("left_shift", {low, shift})});
  }
  return bytes;
}

// That of all the codes, if they have one and it is a code too.
int64_t CommonZero(const Built& zeros) {
  const std::optional<double> zero = zeros.ok() ? graph::ScalarOf(*zeros) : std::nullopt;
  return zero && (*zeros)->dtype() == kUInt8 ? static_cast<int64_t>(*zero)
                                             : ops::CoarseLayout::kZeroPerBlock;
}

Built PackCoarse(const Expr& call, const DotProduct& dot, const CpuModel& cpu) {
  const Expr& left = call->operands[0];
  const Expr& right = call->operands[1];
  if (call->dtype() != kFloat32 || right->rank() != 2 || HasOpenExtent(right->type) ||
      TouchesEmptyTensor(*call) || left->shape().back() == kOpenExtent)
    return call;
  const Builder build(call->origin);
  const std::optional<Codes> weights = InBlocks(build, right);
  const int64_t size = left->attributes().Int("block_size");
  if (!weights || weights->block_size != size || !dot.TakesCodesOf(weights->bits) ||
      right->shape()[0] % size != 0 || size < 16 || size > 256 || (size & (size - 1)) != 0)
    return call;
  const graph::Attributes layout =
      ops::CoarseLayout{size, weights->bits, CommonZero(weights->zeros)}.ToAttributes();
  const auto with = [&](const std::string& name, int64_t value) {
    graph::Attributes attributes = layout;
    attributes[name] = value;
    return attributes;
  };
  const Built panels = build("coarse.panels", {weights->codes, weights->scales, weights->zeros},
                             with("width", CoarseTile(cpu).columns));
  return build(ops::kCoarseProduct, {build("coarse.rows", {left->operands[0]}, layout), panels},
               with("columns", right->shape()[1]));
}

}  // namespace

Built PackCodes(const Expr& call, const MicroKernel& kernel) {
  const Expr& right = call->operands[1];
  if (call->dtype() != kFloat32 || right->rank() != 2 || HasOpenExtent(right->type) ||
      call->operands[0]->shape().back() == kOpenExtent)
    return Expr();
  const Builder build(call->origin);
  std::optional<Codes> weights = InBlocks(build, right);
  if (!weights) weights = InColumns(build, right);
  if (!weights) return Expr();
  const auto panels = [&](const Built& matrix) {
    if (matrix.ok() && (*matrix)->rank() == 0) return matrix;
    return build("packed.panels", {matrix}, {{"width", kernel.tile.columns}});
  };
  return build(
      "coded.matmul",
      {call->operands[0], panels(InBytes(build, weights->codes, right->shape(), weights->bits)),
       panels(weights->scales), panels(weights->zeros)},
      {{"columns", right->shape()[1]},
       {"block_size", weights->block_size},
       {"bits", weights->bits}});
}

absl::StatusOr<Expr> PackCoarseProducts(const Expr& function, const CpuModel& cpu,
                                        OwnsDevice owns) {
  const std::string_view instruction = cpu.InGroups(kInt32).instruction;
  if (instruction.empty()) return function;
  const auto varying = VaryingNodes(PostOrder(function));
  return graph::Rewrite(function, [&](const Expr& original, graph::Exprs operands) -> Built {
    TENON_ASSIGN_OR_RETURN(Expr call, WithOperands(original, std::move(operands)));
    if (!call->Calls(Role::kMatrixProduct) || !owns(call->device) ||
        !call->operands[0]->Calls(Role::kCoarsen) || varying.contains(original->operands[1].get()))
      return call;
    return PackCoarse(call, DotProduct::Named(instruction), cpu);
  });
}

Built AsStored(const Expr& tensor) {
  const ops::Moves moves(tensor);
  if (tensor->dtype() != kFloat32 || !WidensHalves(moves.source)) return tensor;
  return moves.On(moves.source->operands[0]);
}

}  // namespace tenon::backends
