#include "compiler/backends/cpu/model.h"

#include <algorithm>
#include <string_view>

#include "absl/log/check.h"
#include "compiler/backends/cpu/dot_product.h"
#include "compiler/loop/fold.h"

namespace tenon::backends {
namespace {

// Few processors of the last ten years have less.
constexpr int64_t kDefaultL1Bytes = 32 << 10;
constexpr int64_t kDefaultL2Bytes = 512 << 10;
constexpr int64_t kDefaultWinogradSide = 4;

// The micro-kernels of every processor, by the types of the left operand, the right and the sums.
// Each multiplies one broadcast element by a row of a panel, and takes its tile from the registers.
constexpr ContractionTypes kMultiplyAdds[] = {
    {kFloat32, kFloat32, kFloat32}, {kFloat64, kFloat64, kFloat64}, {kInt8, kInt8, kInt8},
    {kUInt8, kUInt8, kUInt8},       {kInt16, kInt16, kInt16},       {kUInt16, kUInt16, kUInt16},
    {kInt32, kInt32, kInt32},       {kUInt32, kUInt32, kUInt32},    {kInt64, kInt64, kInt64},
    {kUInt64, kUInt64, kUInt64},
};

// Each step of the sum holds one row of weights and one broadcast operand beside the accumulators,
// and the product too where there is no FMA. Every row also takes an address register, and x86-64
// has few, so a larger register file widens the tile instead.
RegisterTile TileFor(int64_t registers, int64_t lanes, int64_t temporaries) {
  const int64_t vectors = registers / 8;
  const int64_t spare = registers - vectors - temporaries;
  return {.rows = std::min<int64_t>(spare / vectors, 6), .columns = vectors * lanes};
}

// The rows for an instruction, one for each dtype that it takes on the left.
void AddDotProduct(const DotProduct& dot, RegisterTile tile, std::vector<MicroKernel>& table) {
  const auto add = [&](const ContractionTypes& types) {
    table.push_back({.types = types,
                     .tile = tile,
                     .depth = dot.depth(),
                     .packing = Packing::kPanels,
                     .instruction = dot.name});
  };
  using Form = DotProduct::Form;
  if (dot.form == Form::kPairs || dot.form == Form::kUnsignedQuads) add({kUInt8, kInt8, kInt32});
  if (dot.form == Form::kPairs || dot.form == Form::kSignedQuads) add({kInt8, kInt8, kInt32});
  if (dot.form == Form::kBFloat16Pairs) add(ContractionTypes::Of(kBFloat16));
}

}  // namespace

CpuModel CpuModel::For(const Target& target, const std::vector<std::string>& features) {
  const auto has = [&](std::string_view name) { return std::ranges::count(features, name) > 0; };
  int64_t bits = 128;
  if (has("avx")) bits = 256;
  if (has("avx512f")) bits = 512;
  bits = target.IntOption("vector-width", bits);
  const int64_t registers = has("avx512vl") || has("neon") || bits == 512 ? 32 : 16;
  const int64_t temporaries = has("fma") || has("neon") ? 1 : 3;
  CpuModel cpu{
      .vector_bytes = bits / 8,
      .l1_bytes = target.IntOption("l1-cache", kDefaultL1Bytes),
      .l2_bytes = target.IntOption("l2-cache", kDefaultL2Bytes),
      .winograd_side = target.IntOption("winograd", kDefaultWinogradSide),
      .free_registers = registers - temporaries,
      .widens_float16 = has("f16c") || has("neon"),
      .scales_by_powers = has("avx512f") && bits == 512,
  };
  for (const ContractionTypes& types : kMultiplyAdds) {
    cpu.micro_kernels.push_back({.types = types,
                                 .tile = TileFor(registers, cpu.Lanes(types.sums), temporaries),
                                 .packing = Packing::kPanels});
  }
  const RegisterTile tile = TileFor(registers, cpu.Lanes(kInt32), has("avx") ? 2 : 3);
  DotProduct for_bytes = {.form = DotProduct::Form::kUnsignedQuads};
  for (const DotProduct& dot : kDotProducts) {
    if (!has(dot.feature) || dot.vector_bits != bits) continue;
    if (dot.form == DotProduct::Form::kBFloat16Pairs) {
      AddDotProduct(dot, tile, cpu.micro_kernels);
    } else if (for_bytes.name.empty()) {
      for_bytes = dot;
    }
  }
  AddDotProduct(for_bytes, tile, cpu.micro_kernels);
  return cpu;
}

const MicroKernel& CpuModel::InGroups(DType sums) const {
  return *std::ranges::find_if(micro_kernels, [&](const MicroKernel& kernel) {
    return kernel.depth > 1 && kernel.types.sums == sums;
  });
}

RegisterTile CpuModel::Tile(DType dtype) const {
  const MicroKernel* const kernel = FindMicroKernel(micro_kernels, ContractionTypes::Of(dtype));
  CHECK(kernel != nullptr) << "no micro-kernel multiplies " << dtype.name();
  return kernel->tile;
}

int64_t CpuModel::PanelWidth(DType dtype, int64_t columns) const {
  const int64_t panels = loop::CeilDivide(columns, Tile(dtype).columns);
  return loop::RoundUp(loop::CeilDivide(columns, panels), Lanes(dtype));
}

RegisterTile CpuModel::Tile(DType dtype, int64_t width) const {
  if (width >= Tile(dtype).columns) return Tile(dtype);
  const int64_t vectors = width / Lanes(dtype);
  // More rows than these would run out of address registers, and gain nothing.
  return {std::min<int64_t>(free_registers / vectors - 1, vectors == 1 ? 12 : 8), width};
}

}  // namespace tenon::backends
