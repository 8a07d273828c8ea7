#include "compiler/backends/cpu/strategies/winograd_plain.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/backends/cpu/strategies/blocking.h"
#include "compiler/ops/loop_writer.h"

namespace tenon::backends {
namespace {

using loop::Expr;
using ops::At;

constexpr int64_t kTaps = ops::Winograd::kTaps;

// A row of the weights' matrix is this times the powers of its point. The factor is left out until
// the sums are done.
double FactorOf(const std::vector<double>& row) { return row[0] != 0 ? row[0] : row.back(); }

// Opposite points share their even part.
Expr AtPoint(const std::vector<double>& row, absl::FunctionRef<Expr(int64_t tap)> tap) {
  if (row[1] == 0) return tap(row[0] != 0 ? 0 : kTaps - 1);
  const auto power = [&](int64_t i) { return loop::Constant(kFloat32, row[i] / row[0]); };
  return Fma(tap(1), power(1), Fma(tap(2), power(2), tap(0)));
}

class PlainWriter {
 public:
  PlainWriter(const ops::WinogradOperands& operands, const te::Tensor& points,
              const loop::Buffer& products, const CpuModel& cpu)
      : transforms_(operands.transforms),
        panels_(operands.panels),
        points_(points),
        products_(products),
        lanes_(IntValue(panels_->shape[2])),
        tiles_(
            Blocks::Evenly(IntValue(points->shape[1]), TilesWithPlainWeights(transforms_, cpu))) {}

  loop::Stmt Write() && {
    code_.Parallel("panel", panels_->shape[0], [&](const Expr& panel) {
      for (int64_t row = 0; row < transforms_.span; ++row)
        code_.For("group", tiles_.count(), [&](const Expr& group) { Multiply(panel, row, group); });
    });
    return std::move(code_).Finish();
  }

 private:
  void Multiply(const Expr& panel, int64_t row, const Expr& group) {
    const int64_t span = transforms_.span;
    // The last group goes back over a few tiles, so that all have one shape.
    const Expr first = code_.Let("first", Min(group * tiles_.size, tiles_.total - tiles_.size));
    const loop::Buffer sums = code_.Array("sums", kFloat32, span * tiles_.size * lanes_);
    const auto each_sum = [&](absl::FunctionRef<void(int64_t column, const Expr& tile,
                                                     const Expr& lane, const Expr& place)>
                                  body) {
      for (int64_t column = 0; column < span; ++column) {
        code_.Unrolled("tile", tiles_.size, [&](const Expr& tile) {
          code_.Lanes(lanes_, [&](const Expr& lane) {
            body(column, first + tile, lane, (tile + column * tiles_.size) * lanes_ + lane);
          });
        });
      }
    };
    each_sum([&](int64_t, const Expr&, const Expr&, const Expr& place) {
      code_.Store(sums, place, loop::Constant(kFloat32, 0));
    });
    code_.For("input", points_->shape[2], [&](const Expr& input) {
      PrefetchNextPanel(panel, (group + row * tiles_.count()) * points_->shape[2] + input);
      each_sum([&](int64_t column, const Expr& tile, const Expr& lane, const Expr& place) {
        const Expr weight = AtPoint(transforms_.weight[column], [&](int64_t across) {
          return AtPoint(transforms_.weight[row], [&](int64_t down) {
            return panels_({panel, (input * kTaps + down) * kTaps + across, lane});
          });
        });
        code_.Store(sums, place,
                    Fma(points_({row * span + column, tile, input}), weight, At(sums, place)));
      });
    });
    each_sum([&](int64_t column, const Expr& tile, const Expr& lane, const Expr& place) {
      const double factor =
          FactorOf(transforms_.weight[row]) * FactorOf(transforms_.weight[column]);
      code_.Add(Store(products_, {row * span + column, tile, panel * lanes_ + lane},
                      At(sums, place) * loop::Constant(kFloat32, factor)));
    });
  }

  // Each step of a task fetches its share, so that the panel arrives evenly.
  void PrefetchNextPanel(const Expr& panel, const Expr& step) {
    const int64_t line = kCacheLineBytes / kFloat32.bytes();
    const int64_t share =
        loop::CeilDivide(kTaps * kTaps * lanes_, transforms_.span * tiles_.count());
    const Expr first = (panel + 1) * panels_->shape[1] * lanes_ + step * share;
    for (int64_t ahead = 0; ahead < share; ahead += line)
      code_.Add(Prefetch(panels_.buffer(), {first + ahead}));
  }

  const ops::Winograd& transforms_;
  const te::Tensor& panels_;
  const te::Tensor& points_;
  const loop::Buffer& products_;
  const int64_t lanes_;
  const Blocks tiles_;
  ops::LoopWriter code_;
};

}  // namespace

loop::Stmt MultiplyByPlainWeights(const ops::WinogradOperands& operands, const te::Tensor& points,
                                  const loop::Buffer& products, const CpuModel& cpu) {
  return PlainWriter(operands, points, products, cpu).Write();
}

}  // namespace tenon::backends
