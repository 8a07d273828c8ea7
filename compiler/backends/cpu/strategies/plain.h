// The schedule of the reference. It shares nothing with the others, so that it can find their
// faults.

#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_PLAIN_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_PLAIN_H_

#include "compiler/tensor/schedule.h"

namespace tenon::backends {

// Each tensor whole, with no vectors, and with its elements shared among threads. Each sum adds its
// terms in the formula's order. A tensor of open shape has no buffer, and is computed where it is
// read.
te::Schedule SchedulePlainly(const te::Tensor& output);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_PLAIN_H_
