// The loops of one task of attention. A tile's rows are queries of the heads that share their keys,
// which are thus read once for all of them.
//
//   for each vector's worth of keys
//     for each of those keys, and each row: multiply along the depth
//     for each row: add up each key's lanes, so that a lane has each key
//   for each row: the scores, their largest, and the weights
//   for each key:   sums[row, vector] += weight[row] * value[vector]

#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_ATTENTION_TILE_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_ATTENTION_TILE_H_

#include <cstdint>

#include "compiler/backends/attention.h"
#include "compiler/ops/loop_writer.h"

namespace tenon::backends {

struct AttentionTile {
  struct Result {
    loop::Buffer largest;  // Of each row's scores.
    loop::Buffer totals;  // Of its weights, which are exp(score - largest), or 0 if all are masked.
    loop::Buffer sums;    // [row, column]
  };
  Result Write(const Attention& attention, ops::LoopWriter& code) const;

  // As a position in the batch, and along the queries.
  loop::Expr HeadOf(const loop::Expr& row) const {
    return first_head + FloorMod(first_row + row, sharing);
  }
  loop::Expr QueryOf(const loop::Expr& row) const { return FloorDiv(first_row + row, sharing); }

  int64_t lanes;
  int64_t vectors;  // Of a row's sums, that registers hold at once.
  int64_t sharing;  // The heads that share their keys.
  int64_t height;
  bool prefetches;  // Whether the cache comes from memory, and not from an earlier tile.

  loop::Expr first_head;
  loop::Expr first_row;
  loop::Expr rows;  // Up to `height`.
  loop::Expr first_key;
  loop::Expr keys;
  loop::Expr
      pitch;  // At least the keys, in whole vectors. It depends only on the kernel's extents.
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_ATTENTION_TILE_H_
