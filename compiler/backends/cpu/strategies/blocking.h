// How a matrix product is cut into register tiles, cache blocks and tasks.

#ifndef TENON_COMPILER_BACKENDS_CPU_STRATEGIES_BLOCKING_H_
#define TENON_COMPILER_BACKENDS_CPU_STRATEGIES_BLOCKING_H_

#include <cstdint>
#include <vector>

#include "compiler/backends/cpu/model.h"
#include "compiler/backends/knobs.h"
#include "compiler/loop/fold.h"

namespace tenon::backends {

inline constexpr int64_t kCacheLineBytes = 64;
// How far ahead to fetch weights that are read once, in order. Past a matrix's end lies the one
// that is read next.
inline constexpr int64_t kStreamAheadBytes = 4096;

// `batches` products of [rows, depth] by [depth, columns]. Along the depth, a row of the left side
// is `segments` runs of adjacent elements: a convolution's window has one run for each of its rows.
struct ProductShape {
  int64_t batches;
  int64_t rows;
  int64_t columns;
  int64_t segments;
  int64_t run;

  int64_t depth() const { return segments * run; }
};

// `total` things in blocks of `size`, of which the last may be short.
struct Blocks {
  // As few blocks of at most `limit` as there can be, as even as multiples of `unit` allow.
  static Blocks Evenly(int64_t total, int64_t limit, int64_t unit = 1);

  // The sizes that cut `total` into 1, 2, 3, 4, 6, 8, 12, ... even blocks.
  static std::vector<int64_t> SizesFor(int64_t total);

  int64_t count() const { return loop::CeilDivide(total, size); }

  int64_t total;
  int64_t size;
};

// A task takes one block of row tiles and one block of panels through all the blocks of the depth.
// Within a block of the depth, the weights stay in the second-level cache while the row tiles pass
// over them one by one, each from the first-level cache.
struct Blocking {
  // Rows are spread evenly: the first `tall_tiles` have `tile.rows`, and the rest one fewer. One
  // very short tile would have too few accumulators to hide the latency of its FMAs.
  RegisterTile tile;
  int64_t tall_tiles;

  Blocks tiles;
  Blocks panels;
  Blocks segments;
  Blocks run;  // Its blocks are whole rounds. The last one also takes the steps that are left over.
  int64_t unroll;  // The steps of a round.

  // Whether neighbouring tasks share their rows, rather than their weights.
  bool rows_outermost;
  int64_t most_tiles;  // That the caches would let a task have.
};

// It is cut for the caches alone. Where that leaves too few tasks, the kernel cuts them further as
// it runs.
Blocking ChooseBlocking(const ProductShape& shape, const MicroKernel& kernel, const CpuModel& cpu,
                        Knobs& knobs);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_STRATEGIES_BLOCKING_H_
