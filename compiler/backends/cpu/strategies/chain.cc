// Over images, a task is a band of the last layer's rows. Each layer but the last keeps its newest
// rows in a ring:
//
//   for each row of the band
//     for each row of the layer before that it reads, and that is not yet in the ring
//       (and so on, down to the first layer)
//       compute that row
//     compute the row
//
// Over a stack of matrices, a task is one matrix, and takes a block of its rows at a time through
// all the layers. Of a low stack, each block is a task.

#include "compiler/backends/cpu/strategies/chain.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "compiler/backends/cpu/strategies/blocking.h"
#include "compiler/backends/cpu/strategies/contraction.h"
#include "compiler/backends/cpu/strategies/schedules.h"
#include "compiler/backends/cpu/strategies/tasks.h"
#include "compiler/backends/cpu/strategies/window.h"
#include "compiler/backends/tensor_facts.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/walk.h"
#include "compiler/tensor/read_graph.h"

namespace tenon::backends {
namespace {

using loop::Expr;
using loop::Exprs;
using loop::LoopKind;
using loop::Stmt;

constexpr int64_t kMostRowsInBlock = 64;
// Each block reads all of the right operands, which fewer register tiles would not pay for.
constexpr int64_t kFewestTilesInBlock = 4;

absl::StatusOr<Stmt> BuildRowReductions(const te::Tensor& output, const te::Region& region,
                                        const CpuModel& cpu) {
  te::Tensors parameters = te::PostOrder({output});
  if (std::ranges::none_of(parameters, ReducesAlongRows))
    return absl::InternalError("this reduction fits no chain");
  std::erase_if(parameters,
                [&](const te::Tensor& each) { return !each.is_placeholder() && each != output; });
  TENON_ASSIGN_OR_RETURN(const loop::Function whole,
                         te::Lower(ScheduleRowByRow(output, cpu), parameters, "rows"));
  const Expr first = loop::FlatIndex({region.start.begin(), region.start.end() - 1},
                                     {output->shape.begin(), output->shape.end() - 1});
  const bool is_open = std::ranges::any_of(
      parameters, [](const te::Tensor& each) { return !IsStatic(each->shape); });
  return RewriteStmts(is_open ? SpecializeVectors(whole.body) : whole.body, [&](const Stmt& rows) {
    if (!IsLoop(rows, LoopKind::kParallel)) return rows;
    return loop::For("row", region.extents.end()[-2], LoopKind::kSerial, [&](const Expr& row) {
      return Substitute(rows->children[0], {rows->variable}, {first + row});
    });
  });
}

class ChainBuilder {
 public:
  ChainBuilder(const std::vector<LinkedLayer>& earlier, const Layer& last, const CpuModel& cpu,
               Knobs& knobs)
      : earlier_(earlier),
        last_(last),
        cpu_(cpu),
        knobs_(knobs),
        is_of_matrices_(earlier[0].link.axis == earlier[0].output.rank() - 2),
        stack_(Product(StackOf(last))),
        rows_(last.output->shape[AxisOf(last)]) {}

  absl::StatusOr<Stmt> Build() {
    Stmt body = is_of_matrices_
                    ? OverMatrices()
                    : WithThreads([&](const Expr& threads) { return OverImages(threads); });
    TENON_RETURN_IF_ERROR(status_);
    return body;
  }

 private:
  // Of a layer's rows.
  int64_t AxisOf(const Layer& layer) const { return is_of_matrices_ ? layer.output.rank() - 2 : 1; }

  // The extents before its rows. Layers of matrices may group these differently.
  Exprs StackOf(const Layer& layer) const {
    return {layer.output->shape.begin(), layer.output->shape.begin() + AxisOf(layer)};
  }

  Stmt OverImages(const Expr& threads) {
    // Neighbouring bands both compute the rows that they share, so many threads get one each.
    const Expr spare =
        Min((threads - 1) * knobs_.Choose("spare_bands", 2, {0, 2, 6}), ops::kChainTasks);
    const Expr bands = Max(Min(CeilDiv(threads + spare, Max(stack_, 1)), rows_), 1);
    return loop::For("task", stack_ * bands, LoopKind::kParallel, [&](const Expr& task) {
      const Exprs place = Unflatten(task, {stack_, bands});
      std::vector<loop::Definition> names;
      const Expr image = NameUpTo(stack_ - 1, place[0], names);
      const Expr top = NameUpTo(rows_ - 1, FloorDiv(place[1] * rows_, bands), names);
      const Expr bottom = NameUpTo(rows_, FloorDiv((place[1] + 1) * rows_, bands), names);
      Stmt body = Define(names, ImageRows(earlier_.size(), image, top, bottom, top));
      for (const LinkedLayer& layer : earlier_) {
        body = KeepRows(body, layer, layer.link.reach,
                        [&](const Expr& row) { return FloorMod(row, layer.link.reach); });
      }
      return body;
    });
  }

  // A layer's rows from `begin` up to `end`. Its first in this task is `top`.
  Stmt ImageRows(size_t number, const Expr& image, const Expr& begin, const Expr& end,
                 const Expr& top) {
    return loop::For("step", end - begin, LoopKind::kSerial, [&](const Expr& step) {
      return loop::Let("y", begin + step, [&](const Expr& y) {
        Stmt own = Rows(number, image, y, 1);
        if (number == 0) return own;
        const LinkedLayer& before = earlier_[number - 1];
        const ops::Link& link = before.link;
        const Expr start = y * link.stride - link.padding;
        const Expr fresh = Select(Eq(y, top), start, start + (link.reach - link.stride));
        return loop::Seq({ImageRows(number - 1, image, Max(fresh, 0),
                                    Min(start + link.reach, before.output->shape[1]),
                                    Max(top * link.stride - link.padding, 0)),
                          own});
      });
    });
  }

  Stmt OverMatrices() {
    int64_t row_bytes = 0;
    for (const LinkedLayer& layer : earlier_)
      row_bytes += Estimate(layer.output->shape.back()) * layer.output->dtype.bytes();
    const int64_t height = cpu_.Tile(kFloat32).rows;
    const int64_t fitting =
        std::clamp(cpu_.l2_bytes / 2 / row_bytes, kFewestTilesInBlock * height, kMostRowsInBlock);
    const std::optional<int64_t> rows = loop::AsInt(rows_);
    const int64_t size =
        rows ? knobs_.Choose("block", Blocks::Evenly(*rows, fitting).size, Blocks::SizesFor(*rows))
             : fitting / height * height;
    const Expr blocks = CeilDiv(rows_, size);
    if (Estimate(stack_) < ops::kFewestMatrices) {
      return loop::For("task", stack_ * blocks, LoopKind::kParallel, [&](const Expr& task) {
        return Block(FloorDiv(task, blocks), FloorMod(task, blocks), size,
                     /*may_overlap=*/false);
      });
    }
    return loop::For("task", stack_, LoopKind::kParallel, [&](const Expr& task) {
      return loop::For("block", blocks, LoopKind::kSerial, [&](const Expr& block) {
        return Block(task, block, size, rows.has_value());
      });
    });
  }

  // If it may, the last block goes back over a few rows, so that all have one shape.
  Stmt Block(const Expr& matrix, const Expr& block, int64_t size, bool may_overlap) {
    const Expr first = may_overlap ? Min(block * size, rows_ - size) : block * size;
    return loop::Let("top", first, [&](const Expr& top) {
      const Expr count = may_overlap ? size : loop::ExtentVariable("block_rows", size);
      loop::Stmts layers;
      for (size_t i = 0; i <= earlier_.size(); ++i) layers.push_back(Rows(i, matrix, top, count));
      Stmt body = loop::Seq(layers);
      for (const LinkedLayer& layer : earlier_)
        body = KeepRows(body, layer, size, [&](const Expr& row) { return row - top; });
      return may_overlap ? body : Let(count, Min(rows_ - top, size), body);
    });
  }

  // Computes `count` rows of one image or matrix.
  Stmt Rows(size_t position, const Expr& number, const Expr& first, const Expr& count) {
    const Layer& layer = position == earlier_.size() ? last_ : earlier_[position];
    te::Region region = te::Region::Whole(layer.output);
    std::ranges::copy(Unflatten(number, StackOf(layer)), region.start.begin());
    std::fill_n(region.extents.begin(), AxisOf(layer), 1);
    region.start[AxisOf(layer)] = first;
    region.extents[AxisOf(layer)] = count;
    absl::StatusOr<Stmt> rows =
        knobs_.Within(absl::StrCat("layer", position + 1), [&]() -> absl::StatusOr<Stmt> {
          if (layer.contraction) {
            return BuildContraction(*layer.contraction, layer.output, region, cpu_, knobs_,
                                    {.is_in_task = true});
          }
          if (layer.is_window) return BuildChannelWindow(layer.output, region, cpu_, knobs_);
          return BuildRowReductions(layer.output, region, cpu_);
        });
    if (rows.ok() && *rows == nullptr) rows = absl::InternalError("this window fits no chain");
    status_.Update(rows.status());
    return rows.value_or(nullptr);
  }

  // Has `body` write and read a layer's output in a buffer of `count` rows.
  Stmt KeepRows(const Stmt& body, const LinkedLayer& layer, int64_t count,
                absl::FunctionRef<Expr(const Expr& row)> slot_of) const {
    Exprs shape(layer.output->shape.begin() + AxisOf(layer), layer.output->shape.end());
    shape[0] = count;
    const loop::Buffer rows = loop::MakeBuffer("rows", layer.output->dtype, shape);
    const auto is_kept = [&](const loop::Buffer& buffer) {
      return buffer == layer.output.buffer() || buffer == layer.placeholder.buffer();
    };
    const Stmt unfetched = RewriteStmts(body, [&](const Stmt& each) {
      return each->kind == loop::StmtKind::kPrefetch && is_kept(each->buffer) ? loop::Seq({})
                                                                              : each;
    });
    return Allocate(rows, RewriteAccesses(unfetched, [&](loop::Access& access) {
                      if (!is_kept(access.buffer)) return;
                      access = {rows,
                                {access.indices.begin() + AxisOf(layer), access.indices.end()}};
                      access.indices[0] = slot_of(access.indices[0]);
                    }));
  }

  const std::vector<LinkedLayer>& earlier_;
  const Layer& last_;
  const CpuModel& cpu_;
  Knobs& knobs_;
  bool is_of_matrices_;
  Expr stack_;  // The number of images or matrices.
  Expr rows_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Stmt> BuildChain(const std::vector<LinkedLayer>& earlier, const Layer& last,
                                const CpuModel& cpu, Knobs& knobs) {
  return ChainBuilder(earlier, last, cpu, knobs).Build();
}

}  // namespace tenon::backends
