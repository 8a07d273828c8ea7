// Attention of many queries. The loop nest, from the outside in:
//
//   parallel task              a head, or a share of its queries if the threads outnumber the heads
//     pack the head's keys and values into panels
//     for each block of queries
//       scores = queries * keys, as any other product
//       for each row: the weights, in place of the scores
//       sums = weights * values, likewise
//       divide each row by the total of its weights, and store it

#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_ATTENTION_BLOCKS_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_ATTENTION_BLOCKS_H_

#include "compiler/backends/attention.h"
#include "compiler/backends/cpu/model.h"
#include "compiler/backends/knobs.h"

namespace tenon::backends {

loop::Stmt BuildAttentionInBlocks(const Attention& attention, const CpuModel& cpu, Knobs& knobs);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_ATTENTION_BLOCKS_H_
