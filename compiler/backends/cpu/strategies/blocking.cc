#include "compiler/backends/cpu/strategies/blocking.h"

#include <algorithm>

namespace tenon::backends {
namespace {

using loop::CeilDivide;

// Fewer row tiles would not pay for fetching a block of weights.
constexpr int64_t kLeastSharedTiles = 8;

// A core that runs two threads is short of decode slots, so even the loop counter shows, unless a
// round has about a hundred multiply-adds. More only take longer to compile.
int64_t UnrollFor(int64_t run, int64_t vectors_of_sums) {
  for (const int64_t unroll : {vectors_of_sums > 16 ? 4 : 8, 4, 3}) {
    if (run % unroll == 0) return unroll;
  }
  return std::min<int64_t>(run, 4);
}

}  // namespace

Blocks Blocks::Evenly(int64_t total, int64_t limit, int64_t unit) {
  const int64_t count = CeilDivide(total, std::max(limit, unit));
  return {total, loop::RoundUp(CeilDivide(total, count), unit)};
}

std::vector<int64_t> Blocks::SizesFor(int64_t total) {
  std::vector<int64_t> sizes = {1};
  for (int64_t count = 1; count < total; count *= 2)
    sizes.insert(sizes.end(), {CeilDivide(total, count), CeilDivide(total, 3 * count)});
  return sizes;
}

Blocking ChooseBlocking(const ProductShape& shape, const MicroKernel& kernel, const CpuModel& cpu,
                        Knobs& knobs) {
  const auto& [left, right, sums] = kernel.types;
  const auto [tallest, width] = kernel.tile;
  const int64_t tiles = CeilDivide(shape.rows, tallest);
  const int64_t height = CeilDivide(shape.rows, tiles);
  Blocking blocking{.tile = {height, width},
                    .tall_tiles = shape.rows - tiles * (height - 1),
                    .unroll = UnrollFor(shape.run, height * width / cpu.Lanes(sums))};

  // The second-level cache holds this block of weights, the next as it arrives, and partial sums.
  // The first-level cache holds a row tile, with room for two or more panels to stream past it.
  // All fit in half of their cache, which a core's other hardware thread may be sharing.
  const int64_t weight_bytes = cpu.l2_bytes / 8;
  const int64_t cached_depth =
      std::min({cpu.l1_bytes * 3 / 8 / (tallest * left.bytes()),
                weight_bytes / (2 * width * right.bytes()), shape.depth()});
  // One row reads each weight once, and so does best to take them in the order in which they lie.
  const int64_t depth_limit = knobs.Choose("depth", shape.rows == 1 ? shape.depth() : cached_depth,
                                           Blocks::SizesFor(shape.depth()));
  blocking.run =
      Blocks::Evenly(shape.run - shape.run % blocking.unroll, depth_limit, blocking.unroll);
  blocking.segments = Blocks::Evenly(shape.segments, depth_limit / shape.run);

  const int64_t depth = blocking.segments.size * blocking.run.size;
  blocking.panels = Blocks::Evenly(CeilDivide(shape.columns, width),
                                   weight_bytes / (depth * width * right.bytes()));
  const int64_t tile_sums = blocking.panels.size * height * width * sums.bytes();
  int64_t tile_limit = cpu.l2_bytes / 8 / tile_sums;

  // Rows that neighbouring tasks share should still be in the second-level cache for the next.
  blocking.rows_outermost =
      knobs.Choose("rows_outermost", shape.rows >= shape.columns ? 1 : 0, {0, 1}) == 1;
  if (blocking.rows_outermost && blocking.panels.count() > 1) {
    const int64_t cached_tiles = cpu.l2_bytes * 3 / 8 / (height * shape.depth() * left.bytes());
    tile_limit = std::min(tile_limit, std::max(cached_tiles, kLeastSharedTiles));
  }
  blocking.tiles = Blocks::Evenly(tiles, tile_limit);
  blocking.most_tiles = std::max<int64_t>(tile_limit, 1);

  blocking.tiles.size = knobs.Choose("tiles", blocking.tiles.size, Blocks::SizesFor(tiles));
  blocking.panels.size =
      knobs.Choose("panels", blocking.panels.size, Blocks::SizesFor(blocking.panels.total));
  return blocking;
}

}  // namespace tenon::backends
