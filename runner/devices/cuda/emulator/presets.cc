#include "runner/devices/cuda/emulator/presets.h"

#include <cstring>

namespace tenon::runner::ptx {
namespace {

using Kind = Preset::Kind;

struct Special {
  std::string_view name;
  Kind kind;
  uint64_t value = 0;
};

constexpr Special kScalars[] = {
    {"%laneid", Kind::kLane},
    {"%warpid", Kind::kWarp},
    {"%lanemask_lt", Kind::kLanesBelow, 0},
    {"%lanemask_le", Kind::kLanesBelow, 1},
    {"%lanemask_ge", Kind::kLanesFrom, 0},
    {"%lanemask_gt", Kind::kLanesFrom, 1},
    {"%cluster_ctarank", Kind::kRank},
    {"%cluster_nctarank", Kind::kRankCount},
    {"%dynamic_smem_size", Kind::kDynamicSharedBytes},
    {"%globaltimer", Kind::kConstant},  // No time passes.
    {"WARP_SZ", Kind::kConstant, kWarpSize},
};

constexpr Special kVectors[] = {
    {"%tid", Kind::kThreadIndex},
    {"%ntid", Kind::kBlockSize},
    {"%ctaid", Kind::kBlockIndex},
    {"%nctaid", Kind::kGridSize},
    {"%cluster_ctaid", Kind::kIndexInCluster},
    {"%cluster_nctaid", Kind::kClusterSize},
    {"%clusterid", Kind::kClusterIndex},
    {"%nclusterid", Kind::kClusterCount},
};

uint64_t ValueOf(const Preset& preset, const Launch& launch, const Block& block, int thread) {
  const uint64_t value = preset.value;
  const uint64_t window = block.rank << kRankShift;
  switch (preset.kind) {
    case Kind::kConstant:
      return value;
    case Kind::kParameter: {
      uint64_t bits;
      std::memcpy(&bits, &launch.arguments[value], sizeof(bits));
      return bits;
    }
    case Kind::kSharedAddress:
      return window + value;
    case Kind::kGlobalAddress:
      return launch.entry->module_variables.start + value;
    case Kind::kDynamicSharedAddress:
      return window + launch.entry->dynamic_shared_start;
    case Kind::kDynamicSharedBytes:
      return launch.dynamic_shared_bytes;
    case Kind::kLane:
      return thread % kWarpSize;
    case Kind::kWarp:
      return thread / kWarpSize;
    case Kind::kLanesBelow:
      return (uint64_t{1} << (thread % kWarpSize + value)) - 1;
    case Kind::kLanesFrom:
      return ~uint64_t{0} << (thread % kWarpSize + value);
    case Kind::kRank:
      return block.rank;
    case Kind::kRankCount:
      return launch.cluster[0] * launch.cluster[1] * launch.cluster[2];
    case Kind::kThreadIndex:
      return IndexOf(thread, launch.block)[value];
    case Kind::kBlockSize:
      return launch.block[value];
    case Kind::kBlockIndex:
      return block.index[value];
    case Kind::kGridSize:
      return launch.grid[value];
    case Kind::kIndexInCluster:
      return IndexOf(block.rank, launch.cluster)[value];
    case Kind::kClusterSize:
      return launch.cluster[value];
    case Kind::kClusterIndex:
      return block.index[value] / launch.cluster[value];
    case Kind::kClusterCount:
      return launch.grid[value] / launch.cluster[value];
  }
  return 0;
}

}  // namespace

std::optional<Preset> FindSpecialRegister(std::string_view name) {
  for (const Special& special : kScalars) {
    if (name == special.name) return Preset{0, special.kind, special.value};
  }
  for (const Special& special : kVectors) {
    for (uint64_t axis = 0; axis < 3; ++axis) {
      if (name == absl::StrCat(special.name, ".", std::string_view("xyz").substr(axis, 1)))
        return Preset{0, special.kind, axis};
    }
  }
  return std::nullopt;
}

Sizes IndexOf(uint32_t number, const Sizes& sizes) {
  return {number % sizes[0], number / sizes[0] % sizes[1], number / sizes[0] / sizes[1]};
}

void PresetForLaunch(const Launch& launch, const Block& block, Warp& warp) {
  for (const Preset& preset : launch.entry->presets) {
    for (int lane = 0; lane < kWarpSize; ++lane)
      warp.registers[preset.place][lane] = ValueOf(preset, launch, block, warp.first_thread + lane);
  }
}

void PresetForBlock(const Launch& launch, const Block& block, Warp& warp) {
  for (const Preset& preset : launch.entry->presets) {
    if (preset.kind == Kind::kBlockIndex || preset.kind == Kind::kClusterIndex)
      warp.registers[preset.place].fill(ValueOf(preset, launch, block, warp.first_thread));
  }
}

}  // namespace tenon::runner::ptx
