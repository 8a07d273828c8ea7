// What the choice of layouts and schedules knows about a processor.

#ifndef TENON_COMPILER_BACKENDS_CPU_MODEL_H_
#define TENON_COMPILER_BACKENDS_CPU_MODEL_H_

#include <cstdint>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "compiler/backends/micro_kernel.h"
#include "compiler/target/target.h"

namespace tenon::backends {

struct CpuModel {
  // The widest window of a depthwise convolution or a pool whose rows stay in registers.
  static constexpr int64_t kWidestWindow = 63;

  // `features` are the extensions that its kernels may use, which only LLVM knows for a processor's
  // name.
  static CpuModel For(const Target& target, const std::vector<std::string>& features);

  int64_t Lanes(DType dtype) const { return vector_bytes / dtype.bytes(); }
  // The tile of the micro-kernel for contractions on `dtype`, which must have one.
  RegisterTile Tile(DType dtype) const;
  // The width of the panels for so many columns: as few as there can be, and as narrow.
  int64_t PanelWidth(DType dtype, int64_t columns) const;
  // The tallest tile of plain multiplies and adds for panels of this width.
  RegisterTile Tile(DType dtype, int64_t width) const;
  // The first that adds groups of products to such sums, which one must.
  const MicroKernel& InGroups(DType sums) const;

  bool has_bfloat16() const {
    return FindMicroKernel(micro_kernels, ContractionTypes::Of(kBFloat16)) != nullptr;
  }

  int64_t vector_bytes;
  int64_t l1_bytes;
  int64_t l2_bytes;
  int64_t winograd_side;   // The largest tile that the target allows, or 0 for none.
  int64_t free_registers;  // For a tile's sums and one row of its weights.
  bool widens_float16;
  bool scales_by_powers;                   // See TimesPowerOfTwo.
  std::vector<MicroKernel> micro_kernels;  // Each tile is a whole number of vectors wide.
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_MODEL_H_
