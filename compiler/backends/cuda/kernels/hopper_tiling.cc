#include "compiler/backends/cuda/kernels/hopper_tiling.h"

#include <algorithm>
#include <vector>

#include "compiler/backends/cuda/kernels/sum_writer.h"
#include "compiler/backends/cuda/kernels/warpgroups.h"
#include "compiler/loop/fold.h"

namespace tenon::backends {
namespace {

using loop::CeilDivide;

constexpr HopperTiling kTiles[] = {
    {.rows = 64, .columns = 64, .groups = 1, .resident = 2},
    {.rows = 64, .columns = 64, .groups = 1, .resident = 3},
    {.rows = 64, .columns = 128, .groups = 1, .resident = 2},
    {.rows = 128, .columns = 64, .groups = 1, .resident = 2},
    {.rows = 128, .columns = 128, .groups = 1, .resident = 2},
    {.rows = 128, .columns = 128, .groups = 2, .resident = 1},
    {.rows = 128, .columns = 192, .groups = 2, .resident = 1},
    {.rows = 128, .columns = 256, .groups = 2, .resident = 1},
    {.rows = 256, .columns = 64, .groups = 2, .resident = 1},
    {.rows = 256, .columns = 128, .groups = 2, .resident = 1},
};

constexpr int64_t kMaxStages = 8;
constexpr int64_t kBarrierBytes = 2 * kMaxStages * 8;

// As a knob's value: 128'256'1 is 128 by 256, with one block on a multiprocessor.
int64_t NumberOf(const HopperTiling& tile) {
  return (tile.rows * 1000 + tile.columns) * 10 + tile.resident;
}

int64_t Tiles(const HopperProductShape& shape, const HopperTiling& tile) {
  return shape.batches * CeilDivide(shape.rows, tile.rows) *
         CeilDivide(shape.columns, tile.columns);
}

std::vector<int64_t> SplitsOf(const HopperProductShape& shape, const HopperTiling& tile) {
  std::vector<int64_t> options = {1};
  for (const int64_t splits : {2, 4, 8}) {
    if (splits <= shape.steps && Tiles(shape, tile) * splits <= kMultiprocessors * tile.resident)
      options.push_back(splits);
  }
  return options;
}

bool CanPair(const HopperProductShape& shape, const HopperTiling& tile) {
  return tile.splits == 1 && tile.columns % (2 * kPanelWidth) == 0 &&
         CeilDivide(shape.rows, tile.rows) % 2 == 0;
}

// An estimate for the busiest multiprocessor.
int64_t Cycles(const HopperProductShape& shape, const HopperTiling& tile) {
  constexpr int64_t kProductsPerCycle = 2048;
  constexpr int64_t kBytesPerCycle = 40;  // From the second-level cache.
  constexpr int64_t kStoresPerCycle = 8;
  constexpr int64_t kCyclesToJoinSplits = 1500;
  const int64_t area = tile.rows * tile.columns;
  const int64_t copied = (tile.rows + tile.columns / (tile.is_paired ? 2 : 1)) * kPanelWidth * 2;
  const int64_t step = std::max(area * kPanelWidth / kProductsPerCycle, copied / kBytesPerCycle);
  const int64_t blocks = CeilDivide(Tiles(shape, tile) * tile.splits, kMultiprocessors);
  // One block stores while those beside it multiply.
  const int64_t epilogue = area / kStoresPerCycle / std::min(tile.resident, blocks);
  return blocks * (step * CeilDivide(shape.steps, tile.splits) + epilogue) +
         (tile.splits > 1 ? kCyclesToJoinSplits : 0);
}

// The best split and pairing for a tile.
HopperTiling Arranged(const HopperProductShape& shape, const HopperTiling& tile) {
  std::vector<HopperTiling> candidates;
  for (const int64_t splits : SplitsOf(shape, tile)) candidates.emplace_back(tile).splits = splits;
  if (CanPair(shape, tile) && shape.steps >= 8) candidates.emplace_back(tile).is_paired = true;
  return std::ranges::min(candidates, {}, [&](const auto& each) { return Cycles(shape, each); });
}

}  // namespace

HopperTiling ChooseHopperTiling(const HopperProductShape& shape, Knobs& knobs) {
  std::vector<HopperTiling> candidates;
  std::vector<int64_t> numbers;
  for (const HopperTiling& tile : kTiles) {
    if (tile.rows >= 2 * loop::RoundUp(shape.rows, kGroupRows) ||
        tile.columns >= 2 * loop::RoundUp(shape.columns, kPanelWidth))
      continue;
    candidates.push_back(Arranged(shape, tile));
    numbers.push_back(NumberOf(tile));
  }
  const HopperTiling best =
      std::ranges::min(candidates, {}, [&](const auto& each) { return Cycles(shape, each); });
  HopperTiling tile =
      *std::ranges::find(candidates, knobs.Choose("tile", NumberOf(best), numbers), NumberOf);
  tile.splits = knobs.Choose("splits", tile.splits, SplitsOf(shape, tile));
  tile.is_paired = CanPair(shape, tile) && knobs.Choose("paired", tile.is_paired, {0, 1}) == 1;

  const int64_t room = kMultiprocessorBytes / tile.resident - kReservedBytes - kBarrierBytes -
                       tile.groups * kGroupWarps * SumWriter::kBytesPerWarp;
  const int64_t waves = CeilDivide(Tiles(shape, tile), kMultiprocessors * tile.resident);
  tile.stages = std::min({room / ((tile.rows + tile.columns) * kPanelWidth * 2), kMaxStages,
                          std::max<int64_t>(CeilDivide(shape.steps, tile.splits) * waves, 2)});
  if (waves == 1) tile.prefetched = knobs.Choose("prefetched", 0, {0, 8, 32});
  return tile;
}

}  // namespace tenon::backends
