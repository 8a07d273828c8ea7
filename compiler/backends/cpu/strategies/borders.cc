#include "compiler/backends/cpu/strategies/borders.h"

#include <algorithm>
#include <ranges>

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

constexpr int64_t kWidestBorder = 16;

// Whether `body` branches on `x`, or clamps or reflects an index that moves with it.
bool Bends(const Expr& body, const Expr& x) {
  return Any(body, [&](const Expr& node) {
    if (IsCall(node, loop::Intrinsic::kIfThenElse)) return Uses(node->operands[0], x);
    return (IsBinary(node, loop::BinaryOp::kMin) || IsBinary(node, loop::BinaryOp::kMax)) &&
           node->dtype == loop::kIndex && !Loads(node) && Uses(node, x);
  });
}

}  // namespace

Stmt BuildBorderedRows(const te::Tensor& output, const CpuModel& cpu) {
  if (output.rank() < 2 || HasReduction(output)) return nullptr;
  const Expr body = OverPlaceholders(output);
  const Expr& x = output.axes().back();
  const int64_t width = loop::AsInt(output->shape.back()).value_or(0);
  const int64_t lanes = cpu.vector_bytes / std::max(output->dtype.bytes(), kFloat32.bytes());
  // Few rows would make too few tasks, unless they are short.
  constexpr int64_t kLongestRow = 8192;
  if (width <= lanes || width > kLongestRow || !Bends(body, x)) return nullptr;

  const auto within = [&](int64_t begin, int64_t end) {
    loop::Simplifier simplifier;
    simplifier.Assume(x, loop::Interval{begin, end - 1});
    return simplifier.Simplify(body);
  };
  const int64_t widest = std::min(kWidestBorder, (width - lanes) / 2);
  if (Bends(within(widest, width - widest), x)) return nullptr;
  const auto borders = std::views::iota(int64_t{0}, widest + 1);
  const int64_t begin = *std::ranges::partition_point(
      borders, [&](int64_t border) { return Bends(within(border, width - widest), x); });
  const int64_t end = width - *std::ranges::partition_point(borders, [&](int64_t border) {
                        return Bends(within(begin, width - border), x);
                      });
  const Expr middle = within(begin, end);

  return SpecializeVectors(ForEachRow(output->shape, 1, [&](const Exprs& row) {
    const auto store = [&](const Expr& value, const Expr& first, int64_t count, LoopKind kind) {
      return loop::For("lane", count, kind, [&](const Expr& lane) {
        Exprs index = row;
        index.push_back(first + lane);
        return Store(output.buffer(), index, Substitute(value, output.axes(), index));
      });
    };
    const Stmt vectors = ForEachWholeVector(begin, end, lanes, [&](const Expr& start) {
      return store(middle, start, lanes, LoopKind::kVectorized);
    });
    return loop::Seq({store(body, 0, begin, LoopKind::kSerial), vectors,
                      store(body, end, width - end, LoopKind::kSerial)});
  }));
}

}  // namespace tenon::backends
