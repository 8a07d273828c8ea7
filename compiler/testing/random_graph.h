// Seeded random programs, to compare the optimised compile with the reference.

#ifndef TENON_COMPILER_TESTING_RANDOM_GRAPH_H_
#define TENON_COMPILER_TESTING_RANDOM_GRAPH_H_

#include <cstdint>

#include "base/blobs/blob_folder.h"
#include "compiler/graph/expr.h"

namespace tenon::test {

// A tuple of outputs, from about a dozen operators over small tensors of one dtype. Every operator
// in it is continuous, so rounding changes its results only slightly. Weights go to `blobs`.
graph::Expr RandomGraph(uint32_t seed, const BlobFolder& blobs);

}  // namespace tenon::test

#endif  // TENON_COMPILER_TESTING_RANDOM_GRAPH_H_
