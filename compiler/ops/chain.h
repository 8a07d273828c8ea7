// A chain is several layers in one kernel, which works through them a few rows at a time. A link
// marks the tensor between two of them. Its value is its operand.

#ifndef TENON_COMPILER_OPS_CHAIN_H_
#define TENON_COMPILER_OPS_CHAIN_H_

#include <cstdint>
#include <string_view>

#include "compiler/graph/attributes.h"

namespace tenon::ops {

inline constexpr std::string_view kLink = "chain.link";

// Images are cut into bands of rows, as tasks, by the number of threads. Neighbours both compute
// the rows that they share, so a chain must pay with this many, and has at most as many to spare.
inline constexpr int64_t kChainTasks = 8;

// Each matrix of a stack is one task, unless there are fewer than this.
inline constexpr int64_t kFewestMatrices = 4;

// Which rows the next layer reads for its row y: `reach` of them, from y * stride - padding.
struct Link {
  static Link Of(const graph::Attributes& attributes);
  graph::Attributes attributes() const;

  int64_t axis;  // Of the rows. Those before it count images or matrices, as in every layer.
  int64_t stride = 1;
  int64_t reach = 1;  // At least the stride.
  int64_t padding = 0;
};

}  // namespace tenon::ops

#endif  // TENON_COMPILER_OPS_CHAIN_H_
