#ifndef TENON_COMPILER_ONNX_ML_FOREST_H_
#define TENON_COMPILER_ONNX_ML_FOREST_H_

// Decision trees as a file states them, and their translation into the tables of tree_ensemble.

#include <cstdint>
#include <map>
#include <vector>

#include "compiler/onnx/node.h"

namespace tenon::onnx_import {

struct Forest {
  // Both are in the order of TreeEnsemble's numbers for them.
  enum class Test : uint8_t { kAtMost, kBelow, kAtLeast, kAbove, kEqual, kUnequal, kMember };
  enum class Aggregate : uint8_t { kAverage, kSum, kMin, kMax };

  // A position among the leaves, or else among the branches.
  struct Link {
    bool is_leaf = false;
    int64_t index = 0;
  };

  struct Branch {
    int64_t feature = 0;
    Test test = Test::kAtMost;
    std::vector<double> operands;  // The members, or for another test, the one threshold.
    bool nan_passes = false;
    Link if_true;
    Link if_false;
  };

  // Its weights, by target.
  using Leaf = std::multimap<int64_t, double>;

  std::vector<Link> roots;
  std::vector<Branch> branches;
  std::vector<Leaf> leaves;
  int64_t target_count = 0;
  Aggregate aggregate = Aggregate::kSum;
};

// [rows, targets]: the aggregate of the leaves that each row of `x`, float32 or float64, reaches. A
// target for which none of them has a weight gets 0. Trees may share nodes. Nothing in `forest` is
// trusted but the counts of operands: a cycle, or a link, a feature or a target that does not
// exist, is an input error.
absl::StatusOr<Value> Predict(Node& node, const Value& x, const Forest& forest);

}  // namespace tenon::onnx_import

#endif  // TENON_COMPILER_ONNX_ML_FOREST_H_
