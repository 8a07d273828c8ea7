// Attention over keys and values that are read where they lie, as a decoder's cache must be.

#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_ATTENTION_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_ATTENTION_H_

#include "compiler/backends/attention.h"
#include "compiler/backends/cpu/model.h"

namespace tenon::backends {

// Whether these loops suit it: its keys are a cache, or an input that may have few queries. To pack
// such keys for a micro-kernel would cost more than the products.
bool AttendsInPlace(const Attention& attention, const graph::Node& keys);

loop::Stmt BuildAttention(const Attention& attention, const CpuModel& cpu);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_ATTENTION_H_
