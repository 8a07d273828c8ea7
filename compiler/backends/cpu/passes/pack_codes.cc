#include "compiler/backends/cpu/passes/pack_codes.h"

#include <optional>
#include <utility>

#include "base/status.h"
#include "compiler/backends/quantized.h"
#include "compiler/graph/op.h"
#include "compiler/loop/fold.h"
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

Built AsStored(const Expr& tensor) {
  const ops::Moves moves(tensor);
  if (tensor->dtype() != kFloat32 || !WidensHalves(moves.source)) return tensor;
  return moves.On(moves.source->operands[0]);
}

}  // namespace tenon::backends
