// A benchmark job, once its inputs are known.

#ifndef TENON_RUNNER_BENCH_BENCHMARK_H_
#define TENON_RUNNER_BENCH_BENCHMARK_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runner/devices/cpu/cpu_device.h"
#include "runner/vm/model.h"

namespace tenon::v1 {
class BenchResult;
class BenchSettings;
}  // namespace tenon::v1

namespace tenon::runner {

struct Testbed {
  const v1::BenchSettings& settings;
  CpuDevice& cpu;
  Device* gpu;  // May be null.
};

// Times a model whose inputs are bound.
absl::StatusOr<v1::BenchResult> Benchmark(Model& model, const Testbed& testbed);

// Times a model with state. `call` makes step 0, the prompt, from an empty state, and each of the
// `steps` after the one before.
absl::StatusOr<v1::BenchResult> BenchmarkSteps(Model& model,
                                               absl::FunctionRef<absl::Status(int64_t step)> call,
                                               int64_t steps, const Testbed& testbed);

// Times two in turns. `load` gives a new copy of model 0 or 1, with its inputs bound.
// `audit` gets the first copy of each, after its timed calls.
absl::StatusOr<v1::BenchResult> BenchmarkAgainst(
    absl::FunctionRef<absl::StatusOr<Model>(int side)> load,
    absl::FunctionRef<absl::Status(int side, Model& model)> audit, const Testbed& testbed);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_BENCH_BENCHMARK_H_
