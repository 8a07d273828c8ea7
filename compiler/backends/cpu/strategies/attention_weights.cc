#include "compiler/backends/cpu/strategies/attention_weights.h"

#include "compiler/backends/cpu/strategies/channels.h"

namespace tenon::backends {

using loop::Expr;
using ops::At;

RowWeights WeighScores(const loop::Buffer& scores, const Expr& start, const Expr& count,
                       int64_t lanes, int64_t vectors, ops::LoopWriter& code) {
  const Expr lowest = loop::Lowest(kFloat32);
  const Expr zero = loop::Constant(kFloat32, 0);
  const Expr blocks = CeilDiv(count, lanes);
  code.If(Lt(count, blocks * lanes), [&] {
    code.Lanes(lanes, [&](const Expr& lane) {
      const Expr key = (blocks - 1) * lanes + lane;
      code.Store(scores, start + key, Select(Lt(key, count), At(scores, start + key), lowest));
    });
  });

  const loop::Buffer partials = code.Array("partials", kFloat32, vectors * lanes);
  const auto fold = [&](const Expr& initial, Expr (*combine)(const Expr&, const Expr&),
                        absl::FunctionRef<Expr(const Expr& place)> term) {
    const auto add = [&](const Expr& first_block, const Expr& rounds, int64_t width) {
      code.For("round", rounds, [&](const Expr& round) {
        code.Lanes(width, [&](const Expr& lane) {
          const Expr value = term(start + first_block * lanes + round * width + lane);
          code.Store(partials, lane, combine(At(partials, lane), value));
        });
      });
    };
    code.Lanes(vectors * lanes, [&](const Expr& lane) { code.Store(partials, lane, initial); });
    add(0, FloorDiv(blocks, vectors), vectors * lanes);
    if (vectors > 1) add(FloorDiv(blocks, vectors) * vectors, FloorMod(blocks, vectors), lanes);
    return code.Fold(partials, combine);
  };
  const Expr largest = code.Let(
      "largest", fold(lowest, Larger, [&](const Expr& place) { return At(scores, place); }));
  const Expr shift = code.Let("shift", Select(Eq(largest, lowest), zero, largest));
  return {largest, fold(zero, loop::operator+, [&](const Expr& place) {
            code.Store(scores, place, Call(loop::Intrinsic::kExp, {At(scores, place) - shift}));
            return At(scores, place);
          })};
}

}  // namespace tenon::backends
