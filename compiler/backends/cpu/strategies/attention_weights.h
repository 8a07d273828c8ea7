#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_ATTENTION_WEIGHTS_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_ATTENTION_WEIGHTS_H_

#include <cstdint>

#include "compiler/ops/loop_writer.h"

namespace tenon::backends {

struct RowWeights {
  loop::Expr largest;  // Of the scores. It ignores a NaN, which reaches the total in any case.
  loop::Expr total;
};

// Turns a row of scores, from `start` on, into exp(score - largest), or into 0 if all are masked.
// The row has room for whole vectors of `lanes`, and so many `vectors` are under way at once.
RowWeights WeighScores(const loop::Buffer& scores, const loop::Expr& start, const loop::Expr& count,
                       int64_t lanes, int64_t vectors, ops::LoopWriter& code);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_ATTENTION_WEIGHTS_H_
