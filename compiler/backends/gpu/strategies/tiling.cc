#include "compiler/backends/gpu/strategies/tiling.h"

#include <algorithm>
#include <array>

#include "absl/log/log.h"
#include "compiler/loop/fold.h"

namespace tenon::backends {
namespace {

using loop::CeilDivide;

// Large, medium and small.
using Tilings = std::array<GpuTiling, 3>;

// A thread has 8 by 8, 8 by 4 or 4 by 4 sums.
constexpr Tilings kForThreads = {{{128, 128, 16, 16, 16}, {64, 64, 16, 8, 16}, {32, 32, 16, 8, 8}}};
// A row of 128 bytes fills the banks of shared memory once. The depth is for 16-bit operands.
constexpr Tilings kForWarps = {{{128, 128, 64, 2, 2}, {64, 64, 64, 2, 2}, {32, 32, 64, 2, 2}}};

// About one for each multiprocessor of a large GPU.
constexpr int64_t kEnoughBlocks = 128;
// A split must have the work to pay for its partial sums.
constexpr int64_t kLeastDepthOfSplit = 128;
constexpr int64_t kMaxSplits = 16;
// With more tiles, their splits might not all have a block of their own.
constexpr int64_t kMaxSplitBlocks = 4095;
// It leaves room for two blocks on one multiprocessor of an H100.
constexpr int64_t kPipelineBytes = 110 << 10;

int64_t Blocks(const GpuProductShape& shape, const GpuTiling& tile) {
  return shape.batches * CeilDivide(shape.rows, tile.rows) *
         CeilDivide(shape.columns, tile.columns);
}

// Whether most of the sums of these tiles lie within the result.
bool IsFilled(const GpuProductShape& shape, const GpuTiling& tile) {
  const auto share = [](int64_t extent, int64_t size) {
    return static_cast<double>(extent) / static_cast<double>(loop::RoundUp(extent, size));
  };
  return share(shape.rows, tile.rows) * share(shape.columns, tile.columns) >= 0.7;
}

int64_t StageBytes(const GpuProductShape& shape, const GpuTiling& tile) {
  const Shape left = tile.SharedShape(tile.rows, shape.left_runs_along_depth);
  const Shape right = tile.SharedShape(tile.columns, shape.right_runs_along_depth);
  return (left[0] * left[1] + right[0] * right[1]) * shape.types.left.bytes();
}

// Those of the first micro-kernel that has the types, is allowed, and fits the block's threads.
Tilings TilingsFor(const ContractionTypes& types, const GpuModel& gpu) {
  for (const MicroKernel& kernel : gpu.micro_kernels) {
    if (kernel.types != types || (kernel.rounds_operands && !gpu.allows_rounding)) continue;
    Tilings tilings = kernel.instruction.empty() ? kForThreads : kForWarps;
    for (GpuTiling& tile : tilings) tile.kernel = kernel;
    if (kernel.instruction.empty() || tilings[0].threads() <= gpu.max_threads) return tilings;
  }
  LOG(FATAL) << "no micro-kernel multiplies " << types.left.name();
}

}  // namespace

Shape GpuTiling::SharedShape(int64_t size, bool runs_along_depth) const {
  const int64_t padding = runs_along_depth ? 16 / kernel.types.left.bytes() : 8;
  Shape shape = runs_along_depth ? Shape{size, depth} : Shape{depth, size};
  if (uses_tensor_cores()) shape[1] += padding;
  return shape;
}

GpuTiling ChooseTiling(const GpuProductShape& shape, const GpuModel& gpu, Knobs& knobs) {
  const int64_t bytes = shape.types.left.bytes();
  const Tilings tilings = TilingsFor(shape.types, gpu);
  const auto& [large, medium, small] = tilings;
  const auto suits = [&](const GpuTiling& each) {
    return IsFilled(shape, each) && each.threads() <= gpu.max_threads;
  };
  const int64_t limit = gpu.max_cluster > 1 ? gpu.max_cluster : kMaxSplits;
  const int64_t most_splits = std::clamp<int64_t>(shape.depth / kLeastDepthOfSplit, 1, limit);
  const bool is_busy = 2 * Blocks(shape, medium) * most_splits >= kEnoughBlocks;
  GpuTiling tile = suits(medium) && is_busy ? medium : small;
  if (bytes <= 4 && suits(large) && Blocks(shape, large) >= kEnoughBlocks) tile = large;
  std::vector<int64_t> sides = {small.rows};
  if (medium.threads() <= gpu.max_threads) sides.push_back(medium.rows);
  if (large.threads() <= gpu.max_threads && bytes <= 4) sides.push_back(large.rows);
  tile = *std::ranges::find(tilings, knobs.Choose("side", tile.rows, sides), &GpuTiling::rows);
  // A thread with 8 by 8 sums has some 170 registers, so only one block of 256 fits a
  // multiprocessor, which is then idle at each barrier. Three blocks of 128 fit.
  if (!tile.uses_tensor_cores() && tile.rows == large.rows &&
      knobs.Choose("columns", large.columns / 2, {large.columns / 2, large.columns}) <
          large.columns) {
    tile.columns /= 2;
    tile.owner_columns /= 2;
  }
  const int64_t unit = std::max<int64_t>(tile.kernel.depth, 16);  // Of a step's depth.
  if (tile.uses_tensor_cores())
    tile.depth = std::min(tile.depth * 2 / bytes, loop::RoundUp(shape.depth, unit));

  while (2 * StageBytes(shape, tile) > gpu.shared_bytes && tile.depth % (2 * unit) == 0)
    tile.depth /= 2;
  if (gpu.has_async_copies) {
    const int64_t stage = StageBytes(shape, tile);
    const int64_t own =
        std::clamp<int64_t>(std::min(kPipelineBytes, gpu.shared_bytes) / stage, 2, 3);
    tile.stages = std::min(knobs.Choose("stages", own, {2, 3, 4}),
                           std::max<int64_t>(gpu.shared_bytes / stage, 2));
  }
  if (!shape.is_open) {
    const int64_t blocks = Blocks(shape, tile);
    const int64_t own =
        blocks < kEnoughBlocks ? std::min(2 * kEnoughBlocks / blocks, most_splits) : 1;
    std::vector<int64_t> options;
    for (int64_t splits = 1; splits <= std::min(2 * most_splits, limit); splits *= 2)
      options.push_back(splits);
    if (blocks > kMaxSplitBlocks) options = {1};
    const int64_t steps = CeilDivide(shape.depth, tile.depth);
    tile.splits = CeilDivide(steps, CeilDivide(steps, knobs.Choose("splits", own, options)));
  }
  return tile;
}

}  // namespace tenon::backends
