#include "runner/devices/cpu/fma_chains.h"

namespace tenon::runner {
namespace {

// There must be more chains than latency times ports, and fewer than registers.
template <int kLanes, int kChains>
[[gnu::always_inline]] inline double RunChains(int64_t steps) {
  using Vector = float __attribute__((ext_vector_type(kLanes)));
  // The compiler can neither know this value nor drop what is stored to it.
  volatile float opaque = 0.5F;
  const Vector scale = opaque;
  const Vector offset = opaque;
  Vector chains[kChains];
  for (Vector& chain : chains) chain = opaque;
  for (int64_t step = 0; step < steps; ++step) {
#pragma clang loop unroll(full)
    for (Vector& chain : chains) {
#pragma clang fp contract(on)
      chain = chain * scale + offset;
    }
  }
  for (const Vector& chain : chains) {
    for (int lane = 0; lane < kLanes; ++lane) opaque = chain[lane];
  }
  return 2.0 * static_cast<double>(steps) * kChains * kLanes;
}

#if defined(__x86_64__)
[[gnu::target("avx512f"), clang::min_vector_width(512)]] double RunChainsAvx512(int64_t steps) {
  return RunChains<16, 12>(steps);
}

[[gnu::target("avx2,fma")]] double RunChainsAvx2(int64_t steps) { return RunChains<8, 12>(steps); }
#endif

}  // namespace

double RunFmaChains(int64_t steps) {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) return RunChainsAvx512(steps);
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return RunChainsAvx2(steps);
  return RunChains<4, 12>(steps);
#else
  return RunChains<4, 24>(steps);
#endif
}

}  // namespace tenon::runner
