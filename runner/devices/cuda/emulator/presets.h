// The registers that have their values before the first instruction.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_PRESETS_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_PRESETS_H_

#include <optional>
#include <string_view>

#include "runner/devices/cuda/emulator/cluster.h"
#include "runner/devices/cuda/emulator/program.h"

namespace tenon::runner::ptx {

// For a name such as "%tid.x". Its place is not set.
std::optional<Preset> FindSpecialRegister(std::string_view name);

// The index of the item that has this number, when x varies fastest.
Sizes IndexOf(uint32_t number, const Sizes& sizes);

// Fills them all.
void PresetForLaunch(const Launch& launch, const Block& block, Warp& warp);
// Fills those that differ from one cluster to the next.
void PresetForBlock(const Launch& launch, const Block& block, Warp& warp);

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_PRESETS_H_
