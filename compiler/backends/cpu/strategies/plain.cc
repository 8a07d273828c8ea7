#include "compiler/backends/cpu/strategies/plain.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "compiler/backends/tensor_facts.h"
#include "compiler/loop/fold.h"
#include "compiler/loop/walk.h"

namespace tenon::backends {
namespace {

using te::Axis;
using te::Stage;
using te::Tensor;

// The elements that a task reads. Far fewer would not pay for handing the task to a thread.
constexpr int64_t kTaskElements = 8192;
// With a factor of each kind, so many sums fit in 16 registers.
constexpr int64_t kMostSums = 14;
constexpr int64_t kFewestTerms = 8;

// A few sums of products that are added up side by side. One alone would wait for each addition,
// and load both factors for each.
struct Tile {
  Axis axes[2];  // In order.
  int64_t sizes[2] = {1, 1};
};

// The last axis of several elements that only the first factor reads.
std::optional<Axis> OwnAxis(const Tensor& sums, const loop::Expr& factor, const loop::Expr& other) {
  for (int64_t i = sums.rank() - 1; i >= 0; --i) {
    const loop::Expr& axis = sums.axes()[i];
    if (IntValue(sums->shape[i]) > 1 && Uses(factor, axis) && !Uses(other, axis))
      return Stage::axis(i);
  }
  return std::nullopt;
}

std::optional<Tile> TileOf(const Tensor& sums) {
  if (!sums.reduction() || !IsStatic(sums->shape) || TermCount(sums) < kFewestTerms)
    return std::nullopt;
  const loop::Expr& term = sums.body();
  if (term->kind != loop::ExprKind::kBinary || term->op != loop::BinaryOp::kMul)
    return std::nullopt;
  const std::optional<Axis> left = OwnAxis(sums, term->operands[0], term->operands[1]);
  const std::optional<Axis> right = OwnAxis(sums, term->operands[1], term->operands[0]);
  if (!left || !right) return std::nullopt;
  Tile tile{{{std::min(left->id, right->id)}, {std::max(left->id, right->id)}}};
  const auto products_per_load = [](int64_t a, int64_t b) {
    return static_cast<double>(a * b) / static_cast<double>(a + b);
  };
  const auto divides = [&](int64_t size, int side) {
    return IntValue(sums->shape[tile.axes[side].id]) % size == 0;
  };
  for (int64_t a = 1; a <= kMostSums; ++a) {
    for (int64_t b = 1; a * b <= kMostSums; ++b) {
      if (divides(a, 0) && divides(b, 1) &&
          products_per_load(a, b) > products_per_load(tile.sizes[0], tile.sizes[1]))
        tile = {{tile.axes[0], tile.axes[1]}, {a, b}};
    }
  }
  return tile;
}

// The factor of the later axis is read with a stride, so a task keeps its part of that in the
// cache.
void SumInTiles(te::Schedule& schedule, const Tensor& sums, const Tile& tile) {
  Stage& stage = schedule[sums];
  Stage& local = *schedule.Find(schedule.CacheWrite(stage, "local").value());
  const auto [first, second] = tile.axes;
  const auto [rows, row] = stage.Split(first, tile.sizes[0]);
  const auto [columns, column] = stage.Split(second, tile.sizes[1]);
  std::vector<Axis> order = AxisRange(0, sums.rank());
  std::erase_if(order, [&](Axis axis) { return axis == first || axis == second; });
  order.push_back(columns);
  const std::vector<Axis> tasks = order;
  order.insert(order.end(), {rows, row, column});
  stage.Reorder(order);
  stage.Parallel(stage.Fuse(tasks));
  stage.Unroll(row);
  stage.Unroll(column);

  local.ComputeAt(stage, rows);
  order = AxisRange(0, sums.rank() + std::ssize(ReducedExtents(sums)));
  std::ranges::stable_partition(order, [&](Axis axis) { return axis != first && axis != second; });
  local.Reorder(order);
  local.Unroll(first);
  local.Unroll(second);
}

// Computes each element of `reductions` just before the part of `output` that reads it. They share
// a shape that broadcasts to the output's.
void ComputeWhereRead(te::Schedule& schedule, const Tensor& output, const te::Tensors& reductions) {
  std::vector<Axis> order = AxisRange(0, output.rank());
  const auto within = std::ranges::stable_partition(
      order, [&](Axis axis) { return loop::AsInt(reductions[0]->shape[axis.id]) != 1; });
  Stage& stage = schedule[output];
  stage.Reorder(order);
  const auto [task, element] =
      stage.Split(stage.Fuse({order.begin(), within.begin()}),
                  loop::CeilDivide(kTaskElements, TermCount(reductions[0])));
  stage.Parallel(task);
  for (const Tensor& reduction : reductions) schedule[reduction].ComputeAt(stage, element);
}

}  // namespace

te::Schedule SchedulePlainly(const Tensor& output) {
  te::Schedule schedule({output});
  te::Tensors unstored;  // Reductions of open shape.
  for (const Tensor& tensor : te::PostOrder({output})) {
    if (tensor.is_placeholder() || tensor.rank() == 0) continue;
    Stage& stage = schedule[tensor];
    if (tensor == output && !unstored.empty()) {
      ComputeWhereRead(schedule, output, unstored);
    } else if (const std::optional<Tile> tile = TileOf(tensor)) {
      SumInTiles(schedule, tensor, *tile);
    } else if (tensor == output || IsStatic(tensor->shape)) {
      const int64_t per_task = loop::CeilDivide(kTaskElements, TermCount(tensor));
      stage.Parallel(stage.Split(stage.Fuse(AxisRange(0, tensor.rank())), per_task).outer);
    } else if (tensor.reduction()) {
      unstored.push_back(tensor);
    } else {
      stage.ComputeInline();
    }
  }
  return schedule;
}

}  // namespace tenon::backends
