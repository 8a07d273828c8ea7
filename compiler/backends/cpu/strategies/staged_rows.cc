#include "compiler/backends/cpu/strategies/staged_rows.h"

#include <algorithm>
#include <bit>
#include <string>

#include "compiler/loop/fold.h"

namespace tenon::backends {
namespace {

using loop::Expr;
using loop::Exprs;
using loop::LoopKind;
using loop::Stmt;

Expr VectorAt(const loop::Buffer& buffer, const Exprs& first, int64_t lanes) {
  return Ramp(FlatIndex(first, buffer->shape), 1, lanes);
}

Expr LoadVector(const loop::Buffer& buffer, const Exprs& first, int64_t lanes) {
  return Load(buffer, {VectorAt(buffer, first, lanes)});
}

}  // namespace

DType StagedRows::DTypeFor(const MicroKernel& kernel) {
  return kernel.depth == 2 && kernel.types.left.is_integer() ? kInt16 : kernel.types.left;
}

StagedRows::StagedRows(const MicroKernel& kernel, const Exprs& shape, int64_t lanes)
    : kernel_(kernel),
      lanes_(lanes),
      copy_(loop::MakeBuffer("staged", DTypeFor(kernel),
                             {shape[0], shape[1], shape[2] * kernel.depth})) {}

Stmt StagedRows::Fill(const Expr& row, const Expr& segment, int64_t count, Element element) const {
  const auto vector = [&](const Expr& first, int64_t lanes) {
    return loop::For("lane", lanes, LoopKind::kVectorized, [&](const Expr& lane) {
      return Store(copy_, {row, segment, first + lane}, Cast(copy_->dtype, element(first + lane)));
    });
  };
  // A last vector that goes back over some elements is cheaper than one of an odd length.
  const int64_t lanes = std::min<int64_t>(lanes_ * kernel_.depth,
                                          static_cast<int64_t>(std::bit_floor<uint64_t>(count)));
  loop::Stmts steps = {loop::For("vector", count / lanes, LoopKind::kSerial,
                                 [&](const Expr& v) { return vector(v * lanes, lanes); })};
  if (count % lanes != 0) steps.push_back(vector(count - lanes, lanes));
  for (int64_t i = count; i % kernel_.depth != 0; ++i)
    steps.push_back(Store(copy_, {row, segment, i}, loop::Constant(copy_->dtype, 0)));
  return Seq(steps);
}

Stmt StagedRows::Step(const loop::Buffer& sums, const Expr& row, const Expr& column,
                      const Expr& segment, const Expr& step, const Expr& right) const {
  const Expr place = VectorAt(sums, {row, column}, lanes_);
  return Store(
      sums, {place},
      loop::PrimitiveCall(std::string(kernel_.instruction), sums->dtype.WithLanes(lanes_),
                          {Load(sums, {place}),
                           LoadVector(copy_, {row, segment, step * kernel_.depth}, kernel_.depth),
                           LoadVector(right->buffer, right->operands, lanes_ * kernel_.depth)}));
}

}  // namespace tenon::backends
