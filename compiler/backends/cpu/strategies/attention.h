// Attention in one kernel, over queries, keys and values that are read where they lie.

#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_ATTENTION_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_ATTENTION_H_

#include "compiler/backends/attention.h"
#include "compiler/backends/cpu/model.h"
#include "compiler/backends/knobs.h"

namespace tenon::backends {

// For few queries, to pack the keys for a micro-kernel would cost more than the products, so those
// take attention_tile.h. Many take attention_blocks.h.
loop::Stmt BuildAttention(const Attention& attention, const CpuModel& cpu, Knobs& knobs);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_ATTENTION_H_
