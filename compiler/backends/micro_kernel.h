// A micro-kernel is the innermost step of a contraction: it adds the products of a few rows and
// columns to a tile of sums in registers. Each back end has a table of them, the best first.

#ifndef TENON_COMPILER_BACKENDS_MICRO_KERNEL_H_
#define TENON_COMPILER_BACKENDS_MICRO_KERNEL_H_

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/dtype.h"

namespace tenon::backends {

struct ContractionTypes {
  // Those of a contraction operator on `dtype`. It sums float16 and bfloat16 in float32.
  static constexpr ContractionTypes Of(DType dtype) {
    return {dtype, dtype, dtype.is_half() ? kFloat32 : dtype};
  }

  bool operator==(const ContractionTypes&) const = default;

  DType left;
  DType right;
  DType sums;
};

struct RegisterTile {
  bool operator==(const RegisterTile&) const = default;

  int64_t rows;
  int64_t columns;
};

// How the right operand must lie in memory.
enum class Packing : uint8_t {
  kNone,     // As the operator has it.
  kPanels,   // In panels as wide as the tile. See ops/panels.h.
  kColumns,  // In panels of one column, so that it runs along the depth.
};

struct MicroKernel {
  ContractionTypes types;
  RegisterTile tile;
  int64_t depth = 1;  // How many products one step adds to each sum.
  Packing packing = Packing::kNone;
  // The back end's name for the instruction that does a step. Empty for plain multiplies and adds.
  std::string_view instruction;
  // Whether it drops bits of its operands, as TF32 does. It then serves only those who ask for it.
  bool rounds_operands = false;
};

// The first in `table` that has these types and rounds no operand, or null.
inline const MicroKernel* FindMicroKernel(std::span<const MicroKernel> table,
                                          const ContractionTypes& types) {
  const auto found = std::ranges::find_if(table, [&](const MicroKernel& kernel) {
    return kernel.types == types && !kernel.rounds_operands;
  });
  return found == table.end() ? nullptr : &*found;
}

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_MICRO_KERNEL_H_
