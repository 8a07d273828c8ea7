#ifndef TENON_RUNNER_DEVICES_CPU_FMA_CHAINS_H_
#define TENON_RUNNER_DEVICES_CPU_FMA_CHAINS_H_

#include <cstdint>

namespace tenon::runner {

// Does nothing but independent fused multiply-adds of float32, in the processor's widest vectors.
// Returns the number of floating-point operations that it did.
double RunFmaChains(int64_t steps);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_DEVICES_CPU_FMA_CHAINS_H_
