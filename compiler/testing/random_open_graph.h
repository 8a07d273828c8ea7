// Seeded random programs with open extents, to compare one compile with a reference at each size.

#ifndef TENON_COMPILER_TESTING_RANDOM_OPEN_GRAPH_H_
#define TENON_COMPILER_TESTING_RANDOM_OPEN_GRAPH_H_

#include <array>
#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "base/blobs/blob_folder.h"
#include "compiler/testing/twin_graphs.h"

namespace tenon::test {

inline constexpr int64_t kMostOpenSteps = 8;

struct OpenGraph {
  graph::Expr open;                      // A tuple of outputs.
  std::array<graph::Expr, kRuns> fixed;  // The same for each run, with no open extent.
  std::map<std::string, Tensor> inputs;  // See TwinGraphs::inputs.
};

// Like RandomGraph, with extents that inputs leave open or that data decides. In a run they may be
// 0 or 1, and broadcast with each other. With fewer `steps` it is the start of the same graph. It
// is an error if an operator refuses open extents where it takes each run's.
absl::StatusOr<OpenGraph> RandomOpenGraph(uint32_t seed, const BlobFolder& blobs,
                                          int64_t steps = kMostOpenSteps + 1);

}  // namespace tenon::test

#endif  // TENON_COMPILER_TESTING_RANDOM_OPEN_GRAPH_H_
