#include "compiler/backends/cpu/strategies/schedules.h"

#include <algorithm>
#include <vector>

#include "compiler/backends/tensor_facts.h"
#include "compiler/loop/fold.h"
#include "compiler/loop/simplify.h"
#include "compiler/loop/walk.h"

namespace tenon::backends {
namespace {

using loop::Expr;
using loop::Exprs;
using te::Axis;
using te::Stage;
using te::Tensor;

// The elements that a task reads. Far fewer would not pay for handing the task to a thread.
constexpr int64_t kTaskElements = 8192;

// The rows of an open extent are cut into pieces of a task's size, which short rows do not reach.
constexpr int64_t kOpenPiecesPerTask = 8;

// Independent vectors in an innermost loop. A reduction needs more, to hide its latency.
constexpr int64_t kMapVectors = 2;
constexpr int64_t kReduceVectors = 4;
constexpr int64_t kExponentialVectors = 4;  // So does the long chain of steps in exp.

// A window of at most this many taps is unrolled.
constexpr int64_t kMaxUnrolledTaps = 9;

Expr CountOf(const Exprs& shape, int64_t first, int64_t last) {
  return loop::Product({shape.begin() + first, shape.begin() + last});
}

bool MayExceed(const Expr& count, int64_t limit) {
  return loop::AsInt(count).value_or(INT64_MAX) > limit;
}

// A tensor's expression in terms of placeholders and reductions alone.
Expr Expanded(const Tensor& tensor) {
  return te::InlineIf(tensor.body(), [](const Tensor& read) {
    return !read.is_placeholder() && !read.reduction();
  });
}

// Whether the last `count` of a tensor's axes, or of those that it reduces, can be one loop without
// dividing its variable to find an element.
bool MergesFreely(const Tensor& tensor, int64_t count) {
  Exprs axes = tensor.axes();
  Exprs shape = tensor->shape;
  if (const auto& reduction = tensor.reduction()) {
    axes.insert(axes.end(), reduction->axes.begin(), reduction->axes.end());
    shape.insert(shape.end(), reduction->extents.begin(), reduction->extents.end());
  }
  const Expr merged = loop::Variable("merged");
  const Exprs extents(shape.end() - count, shape.end());
  loop::Simplifier simplifier;
  const auto assume = [&](const Expr& index, const Expr& extent) {
    simplifier.Assume(index, loop::Interval{0, loop::AsInt(extent).value_or(loop::kMaxExtent) - 1});
  };
  for (int64_t i = 0; i < std::ssize(axes) - count; ++i) assume(axes[i], shape[i]);
  assume(merged, Product(extents));

  const Expr body =
      Substitute(Expanded(tensor), {axes.end() - count, axes.end()}, Unflatten(merged, extents));
  const Expr flat = Rewrite(body, [](const Expr& expr) {
    if (expr->kind != loop::ExprKind::kLoad) return expr;
    return Load(expr->buffer, {FlatIndex(expr->operands, expr->buffer->shape)});
  });
  return !Any(simplifier.Simplify(flat), [&](const Expr& expr) {
    return expr->kind == loop::ExprKind::kBinary && expr->operands[0]->dtype == loop::kIndex &&
           (expr->op == loop::BinaryOp::kFloorDiv || expr->op == loop::BinaryOp::kFloorMod) &&
           Uses(expr, merged);
  });
}

class CpuScheduler {
 public:
  CpuScheduler(const Tensor& output, const CpuModel& cpu, Knobs& knobs)
      : output_(output), shape_(output->shape), schedule_({output}) {
    int64_t widest = 1;
    bool has_exponential = false;
    for (const Tensor& tensor : te::PostOrder({output})) {
      has_exponential |= !tensor.is_placeholder() && Any(tensor.body(), [](const Expr& expr) {
        return IsCall(expr, loop::Intrinsic::kExp);
      });
      if (tensor.reduction()) reductions_.push_back(tensor);
      if (tensor->dtype.is_float()) widest = std::max(widest, tensor->dtype.bytes());
    }
    lanes_ = cpu.vector_bytes / std::max(widest, output->dtype.bytes());
    task_elements_ = knobs.Choose("task", kTaskElements, {2048, 8192, 32'768, 131'072});
    map_vectors_ =
        knobs.Choose("vectors", has_exponential ? kExponentialVectors : kMapVectors, {1, 2, 4});
    if (!reductions_.empty()) reduce_vectors_ = knobs.Choose("sums", kReduceVectors, {1, 2, 4, 8});
  }

  void MakeEachRowATask() { task_elements_ = 1; }

  te::Schedule Run() && {
    const bool by_rows = std::ranges::any_of(reductions_, ReducesAlongRows);
    for (const Tensor& tensor : te::PostOrder({output_})) {
      if (tensor.is_placeholder() || tensor == output_) continue;
      if (tensor.reduction() || (by_rows && IsWorthKeeping(tensor))) {
        kept_.push_back(tensor);
      } else {
        schedule_[tensor].ComputeInline();
      }
    }
    if (by_rows) {
      ScheduleRows();
    } else if (!shape_.empty()) {
      ScheduleColumns();
    }
    return std::move(schedule_);
  }

 private:
  int64_t rank() const { return output_.rank(); }

  // Whether several tensors read this one, and it takes more than a load to compute.
  bool IsWorthKeeping(const Tensor& tensor) const {
    const auto readers = std::ranges::count_if(schedule_.stages(), [&](const Stage& stage) {
      return std::ranges::count(te::Reads(stage.tensor().body()), tensor) > 0;
    });
    return readers > 1 && tensor.rank() > 0 && tensor.rank() == rank() &&
           std::equal(shape_.begin(), shape_.end() - 1, tensor->shape.begin(), loop::Equal) &&
           Expanded(tensor)->kind != loop::ExprKind::kLoad;
  }

  // Shares the iterations of `loop` among threads, given the elements that one iteration reads.
  // Returns the loop that is left inside each task.
  Axis Distribute(Stage& stage, Axis loop, const Expr& extent, int64_t elements) const {
    const int64_t per_task = loop::CeilDivide(task_elements_, elements);
    if (!MayExceed(extent, per_task)) return loop;
    const auto [task, within] = stage.Split(loop, per_task);
    stage.Parallel(task);
    return within;
  }

  // Shares the first `count` axes among threads. A division by an open extent costs as much as a
  // short row, so the last such axis keeps a loop of its own.
  void DistributeRows(Stage& stage, int64_t count, int64_t elements) const {
    int64_t open = count - 1;
    while (open > 0 && loop::AsInt(shape_[open])) --open;
    if (open == 0) {
      Distribute(stage, stage.Fuse(AxisRange(0, count)), CountOf(shape_, 0, count), elements);
      return;
    }
    elements *= Estimate(CountOf(shape_, open + 1, count));
    const int64_t per_piece = loop::CeilDivide(task_elements_, elements);
    std::vector<Axis> pieces = AxisRange(0, open);
    pieces.push_back(stage.Split(Stage::axis(open), per_piece).outer);
    Distribute(stage, stage.Fuse(pieces), CountOf(shape_, 0, count),
               elements * std::min(per_piece, Estimate(shape_[open])));
  }

  // One row at a time, with each pass over it finding the one before in the first-level cache.
  void ScheduleRows() {
    Stage& stage = schedule_[output_];
    const int64_t row_rank = RowRank(output_, reductions_);
    if (row_rank > 0) {
      int64_t elements = 0;
      for (const Tensor& reduction : reductions_) elements += TermCount(reduction);
      const Axis row = Distribute(stage, stage.Fuse(AxisRange(0, row_rank)),
                                  CountOf(shape_, 0, row_rank), elements);
      for (const Tensor& tensor : kept_) schedule_[tensor].ComputeAt(stage, row);
    }
    for (const Tensor& tensor : kept_) VectorizeInnermost(schedule_[tensor]);
    if (row_rank < rank() || output_.reduction()) VectorizeInnermost(stage);
  }

  void VectorizeInnermost(Stage& stage) const {
    const int64_t vectors = stage.tensor().reduction() ? reduce_vectors_ : map_vectors_;
    const Exprs reduced = ReducedExtents(stage.tensor());
    int64_t count = 1;
    while (count < std::ssize(reduced) &&
           loop::IsStatic({reduced.end() - count - 1, reduced.end()}) &&
           MergesFreely(stage.tensor(), count + 1))
      ++count;
    const Axis run = stage.Fuse({stage.loops().end() - count, stage.loops().end()});
    stage.Vectorize(stage.Split(run, vectors * lanes_).inner);
  }

  // Vectors along the output's last axes. A reduction runs once for each vector, in registers.
  void ScheduleColumns() {
    int64_t first_column = rank() - 1;
    while (first_column > 0 &&
           (loop::AsInt(CountOf(shape_, first_column, rank())) == 1 ||
            (reductions_.empty() && MergesFreely(output_, rank() - first_column + 1)))) {
      --first_column;
    }
    const int64_t width = (reductions_.empty() ? map_vectors_ : reduce_vectors_) * lanes_;
    const int64_t terms = reductions_.empty() ? 1 : TermCount(reductions_[0]);
    const Expr columns = CountOf(shape_, first_column, rank());

    Stage& stage = schedule_[output_];
    auto [vector, lane] = stage.Split(stage.Fuse(AxisRange(first_column, rank())), width);
    std::vector<Axis> rows = AxisRange(0, first_column);
    if (const int64_t per_task = loop::CeilDivide(task_elements_, width * terms);
        MayExceed(columns, per_task * width)) {
      const auto [piece, within] = stage.Split(vector, per_task);
      rows.push_back(piece);
      const Axis pieces = stage.Fuse(rows);
      const bool may_be_short = first_column > 0 && !loop::AsInt(columns);
      stage.Parallel(may_be_short ? stage.Split(pieces, kOpenPiecesPerTask).outer : pieces);
      vector = within;
    } else if (!rows.empty()) {
      DistributeRows(stage, first_column, Estimate(columns) * terms);
    }

    if (output_.reduction()) SumOutside(stage, lane);
    stage.Vectorize(lane);
    for (const Tensor& tensor : kept_) {
      Stage& producer = schedule_[tensor];
      producer.ComputeAt(stage, vector);
      const Axis producer_lane = producer.Fuse(AxisRange(first_column, rank()));
      SumOutside(producer, producer_lane);
      producer.Vectorize(producer_lane);
    }
  }

  // Moves a reduction's loops outside `lane`.
  static void SumOutside(Stage& stage, Axis lane) {
    const Tensor& tensor = stage.tensor();
    std::vector<Axis> order =
        AxisRange(tensor.rank(), tensor.rank() + std::ssize(ReducedExtents(tensor)));
    if (loop::IsStatic(ReducedExtents(tensor)) && TermCount(tensor) <= kMaxUnrolledTaps) {
      for (const Axis tap : order) stage.Unroll(tap);
    }
    order.push_back(lane);
    stage.Reorder(order);
  }

  Tensor output_;
  Exprs shape_;
  te::Schedule schedule_;
  te::Tensors reductions_;
  te::Tensors kept_;  // The tensors, other than the output, that are stored for a while.
  int64_t lanes_;
  int64_t task_elements_;
  int64_t map_vectors_;
  int64_t reduce_vectors_ = kReduceVectors;
};

}  // namespace

te::Schedule ScheduleForCpu(const Tensor& output, const CpuModel& cpu, Knobs& knobs) {
  return CpuScheduler(output, cpu, knobs).Run();
}

te::Schedule ScheduleRowByRow(const Tensor& output, const CpuModel& cpu) {
  Knobs untuned;
  CpuScheduler scheduler(output, cpu, untuned);
  scheduler.MakeEachRowATask();
  return std::move(scheduler).Run();
}

}  // namespace tenon::backends
