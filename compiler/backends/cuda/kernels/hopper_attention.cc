// A job is 64 queries for each warpgroup, against all the keys. A warpgroup starts the scores of
// one tile and the weighted values of the tile before together, and takes the softmax of the first
// while the tensor cores are at the second. Two warpgroups take turns to start theirs, so that
// one's softmax also falls within the other's products.

#include "compiler/backends/cuda/kernels/hopper_attention.h"

#include <optional>
#include <utility>

#include "compiler/backends/cuda/kernels/online_softmax.h"
#include "compiler/backends/cuda/kernels/ptx.h"
#include "compiler/backends/cuda/kernels/sum_writer.h"
#include "compiler/backends/cuda/kernels/warpgroups.h"
#include "compiler/loop/fold.h"

namespace tenon::backends {
namespace {

using loop::CeilDivide;
using loop::Expr;
using loop::RoundUp;
using loop::Seq;
using loop::Stmt;
using loop::Unrolled;

// An operand's tiles: `lines` of queries or keys, each as wide as the operand, in whole panels.
struct Operand {
  Operand(const char* name, const Attention& attention, MatrixSource source,
          const AxisGroup& across, int64_t lines, int64_t slots)
      : source(std::move(source)),
        lines(lines),
        panels(CeilDivide(IntValue(across.count()), kPanelWidth)),
        ring(name, attention.dtype, slots, panels * lines * kPanelWidth) {}

  Expr Descriptor(const Expr& turn, const Expr& line, const Expr& column) const {
    const Expr element = (FloorDiv(column, kPanelWidth) * lines + line) * kPanelWidth +
                         FloorMod(column, kPanelWidth);
    return ring.Descriptor(turn, element, lines);
  }

  MatrixSource source;
  int64_t lines;
  int64_t panels;
  Ring ring;
};

class Builder {
 public:
  Builder(const Attention& attention, const MatrixSource& query, const MatrixSource& key,
          const MatrixSource& value, int64_t groups, int64_t tile_keys, bool alternates)
      : attention_(attention),
        tile_keys_(tile_keys),
        tiles_(CeilDivide(IntValue(attention.keys.count()), tile_keys)),
        down_(CeilDivide(IntValue(attention.rows.count()), groups * kGroupRows)),
        alternates_(alternates),
        crew_{.jobs = IntValue(attention.batches.count()) * down_,
              .groups = groups,
              .resident = groups == 1 && IntValue(attention.depth.count()) <= kPanelWidth &&
                                  IntValue(attention.columns.count()) <= kPanelWidth
                              ? 2
                              : 1,
              .moves_registers = groups == 2},
        query_("queries", attention, query, attention.depth, groups * kGroupRows, 1),
        key_("keys", attention, key, attention.depth, tile_keys, 2),
        value_("values", attention, value, attention.columns, tile_keys, 2),
        patches_(SumWriter::SharedFor(groups * kGroupWarps)) {}

  Stmt Build() const {
    return crew_.Launch(
        {&query_.ring, &key_.ring, &value_.ring}, {patches_},
        [&](const Expr& block) {
          return crew_.ForEachJob(
              block, [&](const Expr& job, const Expr& round) { return Produce(job, round); });
        },
        [&](const Expr& block, const Expr& warp, const Expr& lane) {
          return Seq({If(Le(kGroupWarps, warp), PassTurn(warp)),
                      crew_.ForEachJob(block, [&](const Expr& job, const Expr& round) {
                        return Consume(job, round, warp, lane);
                      })});
        });
  }

 private:
  Stmt Produce(const Expr& job, const Expr& round) const {
    const auto copy = [&](const Operand& operand, const Expr& turn, const Expr& tile) {
      const Expr matrix = attention_.batches.At(operand.source.matrix(), FloorDiv(job, down_));
      return Seq({operand.ring.Reserve(turn), Unrolled("panel", operand.panels, [&](const Expr& i) {
                    return operand.source.Copy(
                        operand.ring.Target(turn, i * operand.lines * kPanelWidth), operand.lines,
                        matrix, tile * operand.lines, i * kPanelWidth);
                  })});
    };
    const Expr first = round * tiles_;
    return Seq({copy(key_, first, 0), copy(query_, round, FloorMod(job, down_)),
                For("tile", tiles_, loop::LoopKind::kSerial, [&](const Expr& tile) {
                  return Seq({If(Lt(tile + 1, tiles_), copy(key_, first + tile + 1, tile + 1)),
                              copy(value_, first + tile, tile)});
                })});
  }

  // Barrier 1 is the first warpgroup's, and 2 the second's.
  Stmt TakeTurn(const Expr& warp) const {
    if (!alternates_) return Seq({});
    return ptx::Run("bar.sync $0, 256;", {ptx::Word(1 + FloorDiv(warp, kGroupWarps))});
  }
  Stmt PassTurn(const Expr& warp) const {
    if (!alternates_) return Seq({});
    return ptx::Run("bar.arrive $0, 256;", {ptx::Word(2 - FloorDiv(warp, kGroupWarps))});
  }

  Stmt StartScores(const OnlineSoftmax& softmax, const Expr& round, const Expr& turn,
                   const Expr& first_row) const {
    const Wgmma wgmma{attention_.dtype, tile_keys_, /*right_runs_along_columns=*/false};
    loop::Stmts steps = {key_.ring.Await(turn), Wgmma::Fence()};
    for (int64_t k = 0; k < IntValue(attention_.depth.count()); k += kWgmmaDepth) {
      steps.push_back(wgmma(softmax.scores(), 0, query_.Descriptor(round, first_row, k),
                            key_.Descriptor(turn, 0, k), /*adds=*/k > 0));
    }
    return Seq({Seq(steps), Wgmma::Commit()});
  }

  Stmt StartValues(const OnlineSoftmax& softmax, const Expr& turn) const {
    const Wgmma wgmma{attention_.dtype, IntValue(attention_.columns.count()),
                      /*right_runs_along_columns=*/true};
    return Seq({Wgmma::Pin(softmax.sums()), Wgmma::Pin(softmax.words()), Wgmma::Fence(),
                Unrolled("k", tile_keys_ / kWgmmaDepth,
                         [&](const Expr& k) {
                           return wgmma(softmax.sums(), 0, ptx::LoadRun(softmax.words(), k * 4, 4),
                                        value_.Descriptor(turn, k * kWgmmaDepth, 0));
                         }),
                Wgmma::Commit()});
  }

  Stmt Consume(const Expr& job, const Expr& round, const Expr& warp, const Expr& lane) const {
    const Expr first_row = FloorDiv(warp, kGroupWarps) * kGroupRows;
    const OnlineSoftmax softmax(attention_, tile_keys_, IntValue(attention_.columns.count()),
                                FloorDiv(job, down_),
                                FloorMod(job, down_) * query_.lines + warp * kWarpRows, lane);
    const Expr first = round * tiles_;
    const auto weigh = [&](const Expr& tile, int spared) {
      // The wait for the values is a loop, which keeps ptxas from moving the next wait for the
      // tensor cores ahead of the softmax.
      return Seq({Wgmma::Await(spared), Wgmma::Pin(softmax.scores()),
                  key_.ring.Release(first + tile, lane), softmax.Weigh(tile * tile_keys_),
                  Wgmma::Pin(softmax.scores()), value_.ring.Await(first + tile)});
    };
    const auto end_values = [&](const Expr& tile) {
      return Seq({Wgmma::Await(0), Wgmma::Pin(softmax.sums()), Wgmma::Pin(softmax.words()),
                  value_.ring.Release(first + tile, lane)});
    };
    const Stmt middle = For("tile", tiles_ - 1, loop::LoopKind::kSerial, [&](const Expr& tile) {
      return Seq({TakeTurn(warp), StartScores(softmax, round, first + tile + 1, first_row),
                  StartValues(softmax, first + tile), PassTurn(warp), weigh(tile + 1, 1),
                  end_values(tile), softmax.ShrinkSums(), softmax.PackWords()});
    });
    return softmax.Around(
        Seq({query_.ring.Await(round), StartScores(softmax, round, first, first_row), weigh(0, 0),
             softmax.PackWords(), middle, query_.ring.Release(round, lane),
             StartValues(softmax, first + tiles_ - 1), end_values(tiles_ - 1)}),
        patches_, warp);
  }

  const Attention& attention_;
  const int64_t tile_keys_;
  const int64_t tiles_;  // Of keys.
  const int64_t down_;   // The jobs of one batch.
  const bool alternates_;
  const Crew crew_;
  const Operand query_;
  const Operand key_;
  const Operand value_;
  const loop::Buffer patches_;
};

}  // namespace

Stmt BuildHopperAttention(const Attention& attention, Knobs& knobs) {
  const Expr jobs = attention.batches.count() * CeilDiv(attention.rows.count(), 2 * kGroupRows);
  if (!attention.dtype.is_half() || !loop::IsStatic({jobs, attention.keys.count()})) return nullptr;
  const auto query =
      MatrixSource::Of(attention.query, attention.depth, attention.rows, attention.ranges);
  const auto key =
      MatrixSource::Of(attention.key, attention.depth, attention.keys, attention.ranges);
  const auto value =
      MatrixSource::Of(attention.value, attention.columns, attention.keys, attention.ranges);
  if (!query || !key || !value) return nullptr;

  const int64_t keys = IntValue(attention.keys.count());
  const bool is_large = IntValue(jobs) >= kMultiprocessors && keys > 256 &&
                        IntValue(attention.rows.count()) > kGroupRows;
  const int64_t groups = knobs.Choose("groups", is_large ? 2 : 1, {1, 2});
  // The keys are dealt evenly to as few tiles as the registers allow.
  const int64_t tile_keys = knobs.Choose(
      "keys", RoundUp(CeilDivide(keys, CeilDivide(keys, 128)), kWgmmaDepth), {64, 96, 128});
  const bool alternates = groups == 2 && knobs.Choose("alternates", 1, {0, 1}) == 1;
  return Builder(attention, *query, *key, *value, groups, tile_keys, alternates).Build();
}

}  // namespace tenon::backends
