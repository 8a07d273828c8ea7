#include "compiler/backends/cpu/strategies/pieces.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "compiler/backends/cpu/strategies/rows.h"
#include "compiler/backends/tensor_facts.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/simplify.h"
#include "compiler/loop/walk.h"

namespace tenon::backends {
namespace {

using loop::Expr;
using loop::Exprs;
using loop::LoopKind;
using loop::Stmt;

constexpr int64_t kMostPieces = 4;
constexpr int64_t kLongestRow = 8192;  // A row is never shared among tasks.

struct Piece {
  int64_t begin;
  int64_t end;
  Expr value;
};

// Whether `body` branches on `x`, or clamps or reflects an index that moves with it.
bool Bends(const Expr& body, const Expr& x) {
  return Any(body, [&](const Expr& node) {
    if (IsCall(node, loop::Intrinsic::kIfThenElse)) return Uses(node->operands[0], x);
    return (IsBinary(node, loop::BinaryOp::kMin) || IsBinary(node, loop::BinaryOp::kMax)) &&
           node->dtype == loop::kIndex && !Loads(node) && Uses(node, x);
  });
}

// Empty if there are too many.
std::vector<Piece> PiecesOf(const te::Tensor& output, const Expr& body) {
  const Expr& x = output.axes().back();
  const int64_t width = loop::IntValue(output->shape.back());
  const auto within = [&](int64_t begin, int64_t end) {
    loop::Simplifier simplifier = RangesOfAxes(output);
    simplifier.Assume(x, loop::Interval{begin, end - 1});
    return simplifier.Simplify(body);
  };
  std::vector<Piece> pieces;
  for (int64_t begin = 0; begin < width; begin = pieces.back().end) {
    if (std::ssize(pieces) == kMostPieces) return {};
    const auto lasts = std::views::iota(begin + 1, width);
    const auto is_plain = [&](int64_t last) { return !Bends(within(begin, last + 1), x); };
    const int64_t end = begin + 1 + (std::ranges::partition_point(lasts, is_plain) - lasts.begin());
    pieces.push_back({begin, end, within(begin, end)});
  }
  return pieces;
}

}  // namespace

Stmt BuildRowsInPieces(const te::Tensor& output, const CpuModel& cpu) {
  if (output.rank() < 2 || HasReduction(output)) return nullptr;
  const Expr body = OverPlaceholders(output);
  const int64_t width = loop::AsInt(output->shape.back()).value_or(0);
  const int64_t lanes = cpu.vector_bytes / std::max(output->dtype.bytes(), kFloat32.bytes());
  if (width <= lanes || width > kLongestRow || !Bends(body, output.axes().back())) return nullptr;
  const std::vector<Piece> pieces = PiecesOf(output, body);
  // One piece had no bend in truth, and the usual schedule finds that too.
  if (pieces.size() < 2) return nullptr;

  return SpecializeVectors(ForEachRow(output->shape, 1, [&](const Exprs& row) {
    loop::Stmts stores;
    for (const Piece& piece : pieces) {
      const int64_t count = std::min(piece.end - piece.begin, lanes);
      stores.push_back(ForEachWholeVector(piece.begin, piece.end, count, [&](const Expr& start) {
        return loop::For("lane", count, LoopKind::kVectorized, [&](const Expr& lane) {
          Exprs index = row;
          index.push_back(start + lane);
          return Store(output.buffer(), index, Substitute(piece.value, output.axes(), index));
        });
      }));
    }
    return loop::Seq(stores);
  }));
}

}  // namespace tenon::backends
