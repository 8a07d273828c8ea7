#include "compiler/backends/cpu/model.h"

#include <algorithm>
#include <string_view>

namespace tenon {
namespace {

// Few processors of the last ten years have less.
constexpr int64_t kDefaultL1Bytes = 32 << 10;
constexpr int64_t kDefaultL2Bytes = 512 << 10;

}  // namespace

CpuModel CpuModel::For(const Target& target, const std::vector<std::string>& features) {
  const auto has = [&](std::string_view name) { return std::ranges::count(features, name) > 0; };
  int64_t bits = 128;
  if (has("avx")) bits = 256;
  if (has("avx512f")) bits = 512;
  bits = target.IntOption("vector-width", bits);
  return {
      .vector_bytes = bits / 8,
      .vector_registers = has("avx512vl") || has("neon") || bits == 512 ? 32 : 16,
      .has_fma = has("fma") || has("neon"),
      .l1_bytes = target.IntOption("l1-cache", kDefaultL1Bytes),
      .l2_bytes = target.IntOption("l2-cache", kDefaultL2Bytes),
      .winograd_side = target.IntOption("winograd", CpuModel().winograd_side),
  };
}

RegisterTile CpuModel::Tile(DType dtype) const {
  // Each step of the sum holds one row of weights and one broadcast operand beside the
  // accumulators, and the product too where there is no FMA. Every row also takes an address
  // register, and x86-64 has few, so a larger register file widens the tile instead.
  const int64_t vectors = vector_registers / 8;
  const int64_t spare = vector_registers - vectors - (has_fma ? 1 : 3);
  return {.rows = std::min<int64_t>(spare / vectors, 6), .columns = vectors * Lanes(dtype)};
}

}  // namespace tenon
