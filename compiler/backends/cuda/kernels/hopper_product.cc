// A step takes up to 64 of the depth, within one tap of a convolution's window. Its slot of the
// ring has the left tile, as one panel with a line for each row, and then the right tile, as panels
// of 64 columns with a line for each position of the depth.
//
//   producer: for each tile, for each step:  reserve a slot;  start its copies
//   consumer: for each tile, for each step:  await the slot;  start its wgmmas;
//                                            await those of the step before, and release its slot
//                            then the epilogue, while the producer fills the ring for the next tile

#include "compiler/backends/cuda/kernels/hopper_product.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <variant>

#include "compiler/backends/contraction.h"
#include "compiler/backends/cuda/kernels/hopper_tiling.h"
#include "compiler/backends/cuda/kernels/ptx.h"
#include "compiler/backends/cuda/kernels/sum_writer.h"
#include "compiler/backends/cuda/kernels/warpgroups.h"
#include "compiler/backends/epilogue.h"
#include "compiler/loop/fold.h"

namespace tenon::backends {
namespace {

using loop::CeilDivide;
using loop::Expr;
using loop::Exprs;
using loop::Seq;
using loop::Stmt;
using loop::Unrolled;

// Tiles go down a band of about this many rows before they go across, so that the blocks that run
// together share their operands in the cache.
constexpr int64_t kBandRows = 2048;

struct Product {
  static std::optional<Product> Of(const Kernel::Step& step);

  int64_t panels_per_tap() const { return CeilDivide(IntValue(run.count()), kPanelWidth); }
  HopperProductShape shape() const {
    return {IntValue(batches.count()), IntValue(rows.count()), IntValue(columns.count()),
            IntValue(taps.count()) * panels_per_tap()};
  }

  te::Tensor result;
  DType dtype;
  AxisGroup batches;
  AxisGroup rows;
  AxisGroup columns;
  // The depth. The left operand is dense along the run.
  AxisGroup taps;
  AxisGroup run;
  std::optional<MatrixSource> left;
  std::optional<WindowSource> windows;  // In place of `left`.
  std::optional<MatrixSource> right;
};

std::optional<Product> Product::Of(const Kernel::Step& step) {
  const std::optional<Contraction> found = Contraction::Recognize(step.result);
  if (!found || !found->types.left.is_half() || found->types.right != found->types.left ||
      found->right.decoded)
    return std::nullopt;
  using Axis = Contraction::Axis;
  const Exprs& shape = step.result->shape;
  Product product{
      .result = step.result,
      .dtype = found->types.left,
      .batches = found->Group(shape, [](const Axis& a) { return a.in_left == a.in_right; }),
      .rows = found->Group(shape, [](const Axis& a) { return a.in_left && !a.in_right; }),
      .columns = found->Group(shape, [](const Axis& a) { return a.in_right && !a.in_left; }),
      .run = found->depth};
  loop::Simplifier ranges;
  for (const AxisGroup& axes : {product.batches, product.rows, product.columns, product.run}) {
    for (size_t i = 0; i < axes.variables.size(); ++i)
      ranges.Assume(axes.variables[i], loop::Interval{0, IntValue(axes.extents[i]) - 1});
  }

  if (AsInt(ranges.Simplify(found->left.inside)) == 1)
    product.left = MatrixSource::Of(found->left.load, product.run, product.rows, ranges);
  if (!product.left && step.call->Calls(graph::Role::kConvolution) &&
      step.call->op().fusion == graph::Fusion::kWindow && product.rows.variables.size() == 3 &&
      step.call->attributes().Text("data_layout") == "NHWC" &&
      step.call->attributes().Int("groups") == 1) {
    product.windows = WindowSource::Of(found->left.load->buffer, product.rows, found->depth,
                                       step.call->attributes());
  }
  if (product.windows) {
    const auto& [variables, extents] = found->depth;
    const int64_t cut = product.windows->tap_axes();
    product.taps = {{variables.begin(), variables.begin() + cut},
                    {extents.begin(), extents.begin() + cut}};
    product.run = {{variables.begin() + cut, variables.end()},
                   {extents.begin() + cut, extents.end()}};
  }
  product.right = MatrixSource::Of(found->right.load, product.columns, product.run, ranges);
  const bool suits = (product.left || product.windows) && product.right &&
                     AsInt(found->right.inside) == 1 &&
                     IntValue(shape.back()) % SumWriter::kColumnUnit == 0;
  return suits ? std::optional(product) : std::nullopt;
}

class Builder {
 public:
  Builder(Product product, const te::Tensor& output, Knobs& knobs)
      : product_(std::move(product)),
        shape_(product_.shape()),
        epilogue_(product_.result, output),
        tile_(ChooseHopperTiling(shape_, knobs)),
        down_(CeilDivide(shape_.rows, tile_.rows * pair())),
        across_(CeilDivide(shape_.columns, tile_.columns)),
        crew_{.jobs = shape_.batches * down_ * across_,
              .groups = tile_.groups,
              .resident = tile_.resident,
              .cluster = tile_.splits * pair(),
              .shares_rings = tile_.is_paired,
              .moves_registers = bands() * tile_.columns > 128},
        ring_("tiles", product_.dtype, tile_.stages, (tile_.rows + tile_.columns) * kPanelWidth,
              tile_.is_paired),
        patches_(SumWriter::SharedFor(tile_.groups * kGroupWarps)) {}

  Stmt Build() const {
    return crew_.Launch(
        {&ring_}, {patches_},
        [&](const Expr& block) {
          return ForEachTile(block, [&](const Place& place) { return Produce(place); });
        },
        [&](const Expr& block, const Expr& warp, const Expr& lane) {
          return ForEachTile(block, [&](const Place& place) { return Consume(place, warp, lane); });
        },
        [&](const Expr& block) {
          return ForEachTile(block, [&](const Place& place) { return Prefetch(place); });
        });
  }

 private:
  // A block's work on one tile.
  struct Place {
    Expr batch;
    Expr row;
    Expr column;
    Expr rank;
    Expr first_step;
    Expr steps;
    Expr first_turn;
  };

  int64_t pair() const { return tile_.is_paired ? 2 : 1; }
  // The wgmmas of 64 rows that each warpgroup has.
  int64_t bands() const { return tile_.rows / tile_.groups / kGroupRows; }
  int64_t right_start() const { return tile_.rows * kPanelWidth; }

  Stmt ForEachTile(const Expr& block, absl::FunctionRef<Stmt(const Place&)> body) const {
    int64_t band = std::min(down_, kBandRows / tile_.rows / pair());
    while (down_ % band != 0) --band;
    const Expr rank = crew_.Rank(block);
    const Expr split = tile_.splits > 1 ? rank : 0;
    const Expr first = FloorDiv(split * shape_.steps, tile_.splits);
    const Expr steps = shape_.steps % tile_.splits == 0
                           ? Expr(shape_.steps / tile_.splits)
                           : Max(FloorDiv((split + 1) * shape_.steps, tile_.splits) - first, 1);
    return crew_.ForEachJob(block, [&](const Expr& job, const Expr& round) {
      const Exprs at = Unflatten(job, {shape_.batches, down_ / band, across_, band});
      const Expr row = (at[1] * band + at[3]) * pair() + (tile_.is_paired ? rank : 0);
      return body({at[0], row * tile_.rows, at[2] * tile_.columns, rank, first, steps,
                   round * shape_.steps});
    });
  }

  // Where one of a block's steps lies in the depth.
  struct Step {
    Expr tap;
    Expr start;
  };

  Step StepOf(const Place& place, const Expr& own) const {
    const Expr step = place.first_step + own;
    return {FloorDiv(step, product_.panels_per_tap()),
            FloorMod(step, product_.panels_per_tap()) * kPanelWidth};
  }

  Expr MatrixOf(const MatrixSource& source, const Place& place, const Step& step) const {
    return product_.taps.At(product_.batches.At(source.matrix(), place.batch), step.tap);
  }

  // `body` for the first column of each panel of the right tile that this block copies.
  Stmt ForEachPanel(const Place& place, absl::FunctionRef<Stmt(const Expr&)> body) const {
    return Unrolled("panel", tile_.columns / kPanelWidth / pair(), [&](const Expr& i) {
      return body((i * pair() + (tile_.is_paired ? place.rank : 0)) * kPanelWidth);
    });
  }

  Stmt Prefetch(const Place& place) const {
    const MatrixSource& right = *product_.right;
    const Stmt steps = For("step", Min(place.steps, tile_.prefetched), loop::LoopKind::kSerial,
                           [&](const Expr& own) {
                             const Step step = StepOf(place, own);
                             return ForEachPanel(place, [&](const Expr& column) {
                               return right.Prefetch(kPanelWidth, MatrixOf(right, place, step),
                                                     step.start, place.column + column);
                             });
                           });
    return If(Eq(place.row, 0), steps);
  }

  Stmt Produce(const Place& place) const {
    return For("step", place.steps, loop::LoopKind::kSerial, [&](const Expr& own) {
      const Expr turn = place.first_turn + own;
      const Step step = StepOf(place, own);
      const PanelTarget target = ring_.Target(turn, 0);
      const Stmt left =
          product_.windows
              ? product_.windows->Copy(target, tile_.rows, step.tap, place.row, step.start)
              : product_.left->Copy(target, tile_.rows, MatrixOf(*product_.left, place, step),
                                    place.row, step.start);
      const Stmt right = ForEachPanel(place, [&](const Expr& column) {
        PanelTarget panel = ring_.Target(turn, right_start() + column * kPanelWidth);
        panel.is_for_pair = tile_.is_paired;
        return product_.right->Copy(panel, kPanelWidth, MatrixOf(*product_.right, place, step),
                                    step.start, place.column + column);
      });
      return Seq({ring_.Reserve(turn), left, right});
    });
  }

  Stmt Consume(const Place& place, const Expr& warp, const Expr& lane) const {
    const loop::Buffer sums = ptx::Registers("sums", kFloat32, bands() * tile_.columns / 2);
    const Expr first_row = FloorDiv(warp, kGroupWarps) * bands() * kGroupRows;
    SumWriter::Tile own{.sums = sums,
                        .columns = tile_.columns,
                        .first_column = place.column,
                        .warp = warp,
                        .lane = lane,
                        .splits = tile_.splits,
                        .rank = tile_.splits > 1 ? place.rank : 0};
    for (int64_t band = 0; band < bands(); ++band) {
      own.bands.push_back(place.row + first_row + band * kGroupRows +
                          FloorMod(warp, kGroupWarps) * kWarpRows);
    }
    const SumWriter writer(patches_, own, shape_.rows, shape_.columns,
                           [&](const Expr& row, const Expr& column, const Expr& sum) {
                             Exprs index = product_.result.axes();
                             for (Expr& axis : index) {
                               axis = product_.columns.At(
                                   product_.rows.At(product_.batches.At(axis, place.batch), row),
                                   column);
                             }
                             return epilogue_.Finish(index, sum);
                           });
    const Stmt steps = For("step", place.steps, loop::LoopKind::kSerial, [&](const Expr& step) {
      const Expr turn = place.first_turn + step;
      return Seq({ring_.Await(turn), Wgmma::Fence(), Multiply(sums, turn, first_row),
                  Wgmma::Commit(), Wgmma::Await(1),
                  If(Lt(0, step), ring_.Release(Max(turn - 1, 0), lane))});
    });
    return Allocate(sums,
                    writer.After(Seq({ptx::Fill(sums, 0), Wgmma::Pin(sums), steps, Wgmma::Await(0),
                                      Wgmma::Pin(sums),
                                      ring_.Release(place.first_turn + place.steps - 1, lane)})));
  }

  Stmt Multiply(const loop::Buffer& sums, const Expr& turn, const Expr& first_row) const {
    const Wgmma wgmma{product_.dtype, tile_.columns, /*right_runs_along_columns=*/true};
    const int64_t depth = std::min(IntValue(product_.run.count()), kPanelWidth);
    return Unrolled("k", CeilDivide(depth, kWgmmaDepth), [&](const Expr& k) {
      return Unrolled("band", bands(), [&](const Expr& band) {
        const Expr left = (first_row + band * kGroupRows) * kPanelWidth + k * kWgmmaDepth;
        const Expr right = right_start() + k * kWgmmaDepth * kPanelWidth;
        return wgmma(sums, band * (tile_.columns / 2), ring_.Descriptor(turn, left, tile_.rows),
                     ring_.Descriptor(turn, right, kPanelWidth));
      });
    });
  }

  const Product product_;
  const HopperProductShape shape_;
  const Epilogue epilogue_;
  const HopperTiling tile_;
  const int64_t down_;  // The number of tiles, or of pairs of them.
  const int64_t across_;
  const Crew crew_;
  const Ring ring_;
  const loop::Buffer patches_;
};

}  // namespace

Stmt BuildHopperProduct(const Kernel& kernel, Knobs& knobs) {
  const auto step = std::ranges::find_if(
      kernel.steps(), [](const Kernel::Step& each) { return each.call->op().is_contraction(); });
  if (step == kernel.steps().end() || kernel.has_open_extents()) return nullptr;
  std::optional<Product> product = Product::Of(*step);
  return product ? Builder(*std::move(product), kernel.output(), knobs).Build() : nullptr;
}

}  // namespace tenon::backends
