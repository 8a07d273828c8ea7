#include "compiler/backends/gpu/strategies/schedules.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>
#include <vector>

#include "base/status.h"
#include "compiler/backends/gpu/loops/primitives.h"
#include "compiler/backends/tensor_facts.h"
#include "compiler/loop/simplify.h"
#include "compiler/loop/walk.h"

namespace tenon::backends {
namespace {

using loop::Expr;
using loop::kWarpLanes;
using te::Axis;
using te::Stage;
using te::Tensor;

constexpr int64_t kBlockThreads = 256;
// With fewer than this, much of a GPU is idle.
constexpr int64_t kEnoughThreads = 16'384;
// It takes about this many to keep its memory busy.
constexpr int64_t kThreadsInFlight = 131'072;
// A block gets a thread for about this many terms of its row.
constexpr int64_t kTermsPerThread = 8;
// A transposed tile is a warp wide and high, and this many warps move it.
constexpr int64_t kTransposingWarps = 8;

// Gives each iteration of `loop` a thread, and returns the loop over one block's.
Axis OverThreads(Stage& stage, Axis loop) {
  const auto [block, thread] = stage.Split(loop, kBlockThreads);
  stage.Bind(block, "blockIdx.x");
  stage.Bind(thread, "threadIdx.x");
  return thread;
}

bool Divides(int64_t unit, const Expr& extent) { return loop::AsInt(FloorMod(extent, unit)) == 0; }

// Whether to unroll a thread's rounds. Its loads then start together, and serve every pass over a
// row.
bool IsFew(const Expr& terms, int64_t terms_per_round) {
  constexpr int64_t kFewRounds = 8;
  return loop::AsInt(terms).value_or(INT64_MAX) <= kFewRounds * terms_per_round;
}

class GpuScheduler {
 public:
  explicit GpuScheduler(const Tensor& output) : output_(output), schedule_({output}) {
    int64_t widest = output->dtype.bytes();
    for (const Tensor& tensor : te::PostOrder({output})) {
      if (tensor.is_placeholder()) widest = std::max(widest, tensor->dtype.bytes());
      if (tensor.reduction()) {
        reductions_.push_back(tensor);
      } else if (!tensor.is_placeholder() && tensor != output) {
        schedule_[tensor].ComputeInline();
      }
    }
    lanes_ = loop::kVectorBytes / std::max<int64_t>(widest, 2);
  }

  absl::StatusOr<te::Schedule> Run() && {
    const bool has_few_sums = reductions_.size() == 1 &&
                              TermCount(reductions_[0]) >= kBlockThreads &&
                              Elements() < kEnoughThreads / kWarpLanes;
    if (HasLongColumns()) {
      TENON_RETURN_IF_ERROR(ShortenColumns());
      TENON_RETURN_IF_ERROR(ScheduleRows());
    } else if (has_few_sums || std::ranges::any_of(reductions_, ReducesAlongRows)) {
      TENON_RETURN_IF_ERROR(ScheduleRows());
    } else if (const std::optional<int64_t> axis = TransposedAxis()) {
      TENON_RETURN_IF_ERROR(ScheduleTranspose(*axis));
    } else if (rank() > 0) {
      TENON_RETURN_IF_ERROR(ScheduleElements());
    }
    return std::move(schedule_);
  }

 private:
  int64_t rank() const { return output_.rank(); }
  int64_t Elements() const { return Estimate(loop::Product(output_->shape)); }

  // Those of the widest vectors in which so many threads can take turns through an extent.
  int64_t LanesFor(const Expr& extent, int64_t threads) const {
    int64_t lanes = lanes_;
    while (lanes > 1 && !Divides(threads * lanes, extent)) lanes /= 2;
    return lanes;
  }

  // Whether there are too few sums to give every thread one, and their terms lie across the rows.
  bool HasLongColumns() const {
    if (reductions_.size() != 1 || ReducesAlongRows(reductions_[0])) return false;
    const Tensor& reduction = reductions_[0];
    return IsStatic(reduction->shape) && IsStatic(ReducedExtents(reduction)) &&
           reduction.rank() > 0 && Elements() >= kWarpLanes && Elements() < kEnoughThreads &&
           TermCount(reduction) >= kTermsPerThread * kWarpLanes;
  }

  // In a launch of their own, neighbouring threads each reduce a part of neighbouring columns.
  absl::Status ShortenColumns() {
    const Tensor& reduction = reductions_[0];
    const int64_t lanes = LanesFor(reduction->shape.back(), 1);
    const int64_t parts = static_cast<int64_t>(std::bit_floor<uint64_t>(
        std::min(kThreadsInFlight * lanes / Elements(), TermCount(reduction) / kTermsPerThread)));
    Stage& stage = schedule_[reduction];
    TENON_ASSIGN_OR_RETURN(const te::Operation first,
                           schedule_.Factor(stage, stage.Split(TermLoop(stage), parts).inner));
    Stage& wide = schedule_[first.output()];
    TENON_ASSIGN_OR_RETURN(const te::Operation sums, schedule_.CacheWrite(wide, "local"));
    const auto [vector, lane] = wide.Split(Stage::axis(reduction.rank()), lanes);
    std::vector<Axis> outer = AxisRange(0, reduction.rank());
    outer.push_back(vector);
    wide.Vectorize(lane);
    Stage& own = schedule_[sums.output()];
    own.ComputeAt(wide, OverThreads(wide, wide.Fuse(outer)));
    const auto [round, term] = own.Split(own.loops().back(), kTermsPerThread);
    own.Reorder({round, term, Stage::axis(reduction.rank())});
    own.Unroll(term);
    own.Vectorize(Stage::axis(reduction.rank()));
    parts_ = parts;
    return absl::OkStatus();
  }

  // A long row has a block, whose threads each reduce a part of it. A short one has a thread.
  absl::Status ScheduleRows() {
    const int64_t row_rank = RowRank(output_, reductions_);
    int64_t terms = 1;
    for (const Tensor& reduction : reductions_) terms = std::max(terms, TermCount(reduction));
    if (parts_ > 0) terms = parts_;
    const bool is_long = terms >= kWarpLanes;
    const auto threads =
        std::clamp(static_cast<int64_t>(std::bit_floor<uint64_t>(terms / kTermsPerThread)),
                   kWarpLanes, kBlockThreads);

    te::Tensors kept = reductions_;
    for (const Tensor& reduction : is_long ? reductions_ : te::Tensors()) {
      TENON_RETURN_IF_ERROR(StartAcrossBlocks(reduction));
      TENON_ASSIGN_OR_RETURN(const Tensor parts, ShareAmongThreads(schedule_[reduction], threads));
      kept.push_back(parts);
    }
    Stage& stage = schedule_[output_];
    if (is_long && row_rank < rank()) {
      const int64_t lanes = LanesFor(output_->shape.back(), threads);
      const auto [vector, lane] = stage.Split(Stage::axis(row_rank), lanes);
      const auto [round, thread] = stage.Split(vector, threads);
      stage.Reorder({thread, round});
      stage.Bind(thread, "threadIdx.x");
      stage.Vectorize(lane);
      if (IsFew(output_->shape.back(), threads * lanes)) stage.Unroll(round);
    }
    if (row_rank == 0) return absl::OkStatus();
    Axis row = stage.Fuse(AxisRange(0, row_rank));
    if (is_long) {
      stage.Bind(row, "blockIdx.x");
    } else {
      row = OverThreads(stage, row);
    }
    for (const Tensor& tensor : kept) {
      if (tensor != output_) schedule_[tensor].ComputeAt(stage, row);
    }
    return absl::OkStatus();
  }

  // The loop over all of a reduction's terms or, if their number is open, over its last axis.
  static Axis TermLoop(Stage& stage) {
    const int64_t first = stage.reduce_axis(0).id;
    const te::Exprs extents = stage.formula().reduction.value_or(te::Reduction()).extents;
    return IsStatic(extents) ? stage.Fuse(AxisRange(first, first + std::ssize(extents)))
                             : stage.loops().back();
  }

  // A few very long sums would leave most blocks idle. A launch of their own first shortens them.
  absl::Status StartAcrossBlocks(const Tensor& reduction) {
    const int64_t sums = loop::AsInt(loop::Product(reduction->shape)).value_or(INT32_MAX);
    const int64_t parts = static_cast<int64_t>(std::bit_floor<uint64_t>(4 * kEnoughThreads / sums));
    if (reductions_.size() > 1 || parts_ > 0 || parts <= 4 * kBlockThreads ||
        TermCount(reduction) < kTermsPerThread * parts)
      return absl::OkStatus();
    Stage& stage = schedule_[reduction];
    TENON_ASSIGN_OR_RETURN(
        const te::Operation first,
        schedule_.Factor(stage, stage.Split(TermLoop(stage), parts).inner, reduction.rank()));
    Stage& wide = schedule_[first.output()];
    OverThreads(wide, wide.Fuse(AxisRange(0, reduction.rank() + 1)));
    return absl::OkStatus();
  }

  // Returns the threads' partial results.
  absl::StatusOr<Tensor> ShareAmongThreads(Stage& stage, int64_t threads) {
    const te::Exprs extents = stage.formula().reduction.value_or(te::Reduction()).extents;
    const int64_t lanes = IsStatic(extents) ? LanesFor(extents.back(), threads) : 1;
    const Axis vector = stage.Split(TermLoop(stage), lanes).outer;
    TENON_ASSIGN_OR_RETURN(const te::Operation parts,
                           schedule_.Factor(stage, stage.Split(vector, threads).inner));
    Stage& own = schedule_[parts.output()];
    own.Bind(Stage::axis(0), "threadIdx.x");
    own.Vectorize(own.loops().back());
    if (IsFew(loop::Product(extents), threads * lanes)) own.Unroll(own.loops().end()[-2]);
    return parts.output();
  }

  // The output's axis that its one large input runs along, if that is not the last.
  std::optional<int64_t> TransposedAxis() const {
    const auto is_long = [&](int64_t axis) {
      return loop::AsInt(output_->shape[axis]) >= kWarpLanes / 2;
    };
    if (!reductions_.empty() || rank() < 2 || !is_long(rank() - 1)) return std::nullopt;
    const Expr body = OverPlaceholders(output_);
    loop::Simplifier ranges;
    for (int64_t axis = 0; axis < rank(); ++axis) {
      if (const auto extent = loop::AsInt(output_->shape[axis]))
        ranges.Assume(output_.axes()[axis], loop::Interval{0, *extent - 1});
    }
    for (int64_t axis = 0; axis + 1 < rank(); ++axis) {
      const bool crosses = Any(body, [&](const Expr& node) {
        if (node->kind != loop::ExprKind::kLoad || !Uses(node, output_.axes().back())) return false;
        const Expr flat = ranges.Simplify(FlatIndex(node->operands, node->buffer->shape));
        return std::ranges::any_of(loop::LinearForm::Of(flat).terms, [&](const auto& term) {
          return term.factor == 1 && term.expr.Is(output_.axes()[axis]);
        });
      });
      if (crosses && is_long(axis)) return axis;
    }
    return std::nullopt;
  }

  // A tile is read along `axis` into shared memory, and written along the last.
  absl::Status ScheduleTranspose(int64_t axis) {
    Stage& stage = schedule_[output_];
    TENON_ASSIGN_OR_RETURN(const te::Operation tile, schedule_.CacheWrite(stage, "shared"));
    const auto by_warps = [](Stage& part, Axis rows, Axis lanes) {
      const auto [round, warp] = part.Split(rows, kTransposingWarps);
      part.Reorder({warp, lanes, round});
      part.Bind(warp, "threadIdx.y");
      part.Bind(lanes, "threadIdx.x");
      part.Unroll(round);
    };
    const auto [tile_row, row] = stage.Split(Stage::axis(axis), kWarpLanes);
    const auto [tile_column, column] = stage.Split(Stage::axis(rank() - 1), kWarpLanes);
    std::vector<Axis> tiles = AxisRange(0, rank());
    tiles[axis] = tile_row;
    tiles.back() = tile_column;
    std::vector<Axis> order = tiles;
    order.insert(order.end(), {row, column});
    stage.Reorder(order);
    const Axis block = stage.Fuse(tiles);
    stage.Bind(block, "blockIdx.x");
    by_warps(stage, row, column);

    Stage& reader = schedule_[tile.output()];
    reader.ComputeAt(stage, block);
    by_warps(reader, Stage::axis(rank() - 1), Stage::axis(axis));
    reader.StorageAlign(Stage::axis(rank() - 2), 2, 1);
    return absl::OkStatus();
  }

  // A thread has an element or a vector of them, and keeps their sums in registers.
  absl::Status ScheduleElements() {
    Stage& stage = schedule_[output_];
    if (output_.reduction()) {
      TENON_ASSIGN_OR_RETURN(const te::Operation sums, schedule_.CacheWrite(stage, "local"));
      reductions_.back() = sums.output();
    }
    if (reductions_.size() == 1 && Elements() / lanes_ >= kEnoughThreads &&
        Divides(lanes_, output_->shape.back()) && IsVectorOfSums(reductions_[0])) {
      ScheduleVectorsOfSums(stage, schedule_[reductions_[0]]);
      return absl::OkStatus();
    }
    Axis element = stage.Fuse(AxisRange(0, rank()));
    if (reductions_.empty() && Elements() / lanes_ >= kEnoughThreads &&
        Divides(lanes_, loop::Product(output_->shape))) {
      const auto [vector, lane] = stage.Split(element, lanes_);
      stage.Vectorize(lane);
      element = vector;
    }
    const Axis thread = OverThreads(stage, element);
    for (const Tensor& reduction : reductions_) schedule_[reduction].ComputeAt(stage, thread);
    return absl::OkStatus();
  }

  // Whether neighbouring sums read neighbouring terms, as the channels of a pool do.
  bool IsVectorOfSums(const Tensor& sums) const {
    if (sums.rank() != rank()) return false;
    const Expr& last = sums.axes().back();
    return Equal(sums->shape.back(), output_->shape.back()) &&
           !Any(OverPlaceholders(sums), [&](const Expr& node) {
             return node->kind == loop::ExprKind::kLoad && Uses(node, last) &&
                    !node->operands.back().Is(last);
           });
  }

  void ScheduleVectorsOfSums(Stage& stage, Stage& sums) const {
    const auto [vector, lane] = stage.Split(Stage::axis(rank() - 1), lanes_);
    std::vector<Axis> outer = AxisRange(0, rank() - 1);
    outer.push_back(vector);
    stage.Vectorize(lane);
    sums.ComputeAt(stage, OverThreads(stage, stage.Fuse(outer)));
    std::vector<Axis> order(sums.loops().begin() + rank(), sums.loops().end());
    order.push_back(Stage::axis(rank() - 1));
    sums.Reorder(order);
    sums.Vectorize(order.back());
  }

  Tensor output_;
  te::Schedule schedule_;
  te::Tensors reductions_;
  int64_t lanes_;
  int64_t parts_ = 0;  // The terms that ShortenColumns has left in each sum, if it has run.
};

}  // namespace

absl::StatusOr<te::Schedule> ScheduleForGpu(const Tensor& output) {
  return GpuScheduler(output).Run();
}

}  // namespace tenon::backends
