// The operands of a wgmma, read into floats. A line is a row of A or a column of B.

#ifndef TENON_RUNNER_DEVICES_CUDA_EMULATOR_TILES_H_
#define TENON_RUNNER_DEVICES_CUDA_EMULATOR_TILES_H_

#include <array>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "runner/devices/cuda/emulator/cluster.h"

namespace tenon::runner::ptx {

inline constexpr int kMaxLines = 256;

// By depth, and then by line. The padding spreads a line over the sets of the host's cache.
using Tile = std::array<std::array<float, kMaxLines + 8>, 32>;

struct SharedLines {
  uint64_t descriptor;
  Element element;
  bool is_transposed;  // Whether it is MN-major.
  int first;
  int count;
};

// These fill the lines that they read, and leave the others.
absl::Status ReadShared(const SharedLines& lines, Access access, const Issue& issue, Tile& tile);
// A warp's 16 rows of A, from `first_row` on, which four registers hold as for mma.
void ReadRegisters(std::span<const Register> operands, Element element, const Warp& warp,
                   int first_row, Tile& tile);

}  // namespace tenon::runner::ptx

#endif  // TENON_RUNNER_DEVICES_CUDA_EMULATOR_TILES_H_
