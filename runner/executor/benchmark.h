// Timing a model: warm-up, batching, sampling and the statistics.

#ifndef TENON_RUNNER_EXECUTOR_BENCHMARK_H_
#define TENON_RUNNER_EXECUTOR_BENCHMARK_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runner/vm/model.h"

namespace tenon::v1 {
class BenchResult;
class BenchSettings;
}  // namespace tenon::v1

namespace tenon::runner {

// Makes this many calls, and gives the seconds that they took.
using CallTimer = absl::FunctionRef<absl::StatusOr<double>(int64_t calls)>;

// Samples of the seconds that one call takes, after a warm-up. Calls too short for the clock are
// timed in batches, and a sample is then a batch's mean.
absl::StatusOr<std::vector<double>> Sample(CallTimer timer, const v1::BenchSettings& settings);

// The statistics of at least one sample. The median's interval assumes no distribution.
v1::BenchResult Summarize(std::vector<double> seconds);

// Times a model whose inputs are bound.
absl::StatusOr<v1::BenchResult> Benchmark(Model& model, const v1::BenchSettings& settings);

}  // namespace tenon::runner

#endif  // TENON_RUNNER_EXECUTOR_BENCHMARK_H_
