#include "compiler/strategies/cpu/blocking.h"

#include <algorithm>
#include <cstdlib>

namespace tenon::strategies {
namespace {

using loop::CeilDivide;

int64_t Knob(const char* name, int64_t value) {       // TUNE
  const char* text = std::getenv(name);               // TUNE
  return text != nullptr ? std::atoll(text) : value;  // TUNE
}  // TUNE

// The thread count is not known until run time. This many tasks balance well on a few threads and
// still feed many, so long as each is worth its dispatch.
constexpr int64_t kWantedTasks = 16;
constexpr int64_t kLeastTaskProducts = 1 << 17;

int64_t UnrollFor(int64_t run) {
  for (const int64_t unroll : {4, 3, 2}) {
    if (run % unroll == 0) return unroll;
  }
  return 1;
}

}  // namespace

Blocks Blocks::Evenly(int64_t total, int64_t limit, int64_t unit) {
  const int64_t count = CeilDivide(total, std::max(limit, unit));
  return {total, loop::RoundUp(CeilDivide(total, count), unit)};
}

Blocking ChooseBlocking(const ProductShape& shape, const CpuModel& cpu) {
  const int64_t bytes = shape.dtype.bytes();
  const int64_t tallest = cpu.Tile(shape.dtype).rows;
  const int64_t width = cpu.Tile(shape.dtype).columns;
  const int64_t tiles = CeilDivide(shape.rows, tallest);
  const int64_t height = CeilDivide(shape.rows, tiles);
  Blocking blocking{.tile = {height, width},
                    .tall_tiles = shape.rows - tiles * (height - 1),
                    .unroll = UnrollFor(shape.run)};

  // A row tile takes under half of the first-level cache, as the weights stream through the rest.
  const int64_t depth_limit = Knob("KC", cpu.l1_bytes * 3 / 8 / (tallest * bytes));
  blocking.run = Blocks::Evenly(shape.run, depth_limit, blocking.unroll);
  blocking.segments = Blocks::Evenly(shape.segments, depth_limit / shape.run);
  const int64_t depth = blocking.segments.size * blocking.run.size;

  // The second-level cache holds this block of weights, the next as it arrives, and partial sums.
  blocking.panels = Blocks::Evenly(CeilDivide(shape.columns, width),
                                   Knob("BB", cpu.l2_bytes / 4) / (depth * width * bytes));
  const int64_t tile_sums = blocking.panels.size * height * width * bytes;
  blocking.tiles = Blocks::Evenly(tiles, Knob("PB", cpu.l2_bytes / 8) / tile_sums);

  // Cut the larger operand further, so that threads share the smaller.
  blocking.rows_outermost = shape.rows >= shape.columns * Knob("RO", 1);
  const auto wants_more_tasks = [&] {
    const int64_t products =
        blocking.tiles.size * height * blocking.panels.size * width * shape.depth();
    return shape.batches * blocking.tiles.count() * blocking.panels.count() < kWantedTasks &&
           products >= 2 * kLeastTaskProducts;
  };
  while (wants_more_tasks()) {
    // Under four panels, a row tile is not used long enough to pay for fetching it.
    const bool cuts_panels =
        blocking.tiles.size == 1 || (!blocking.rows_outermost && blocking.panels.size >= 8);
    Blocks& blocks = cuts_panels ? blocking.panels : blocking.tiles;
    if (blocks.size == 1) break;
    blocks = Blocks::Evenly(blocks.total, CeilDivide(blocks.size, 2));
  }
  return blocking;
}

}  // namespace tenon::strategies
