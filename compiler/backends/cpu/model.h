// What the choice of layouts and schedules knows about a processor.

#ifndef TENON_COMPILER_BACKENDS_CPU_MODEL_H_
#define TENON_COMPILER_BACKENDS_CPU_MODEL_H_

#include <cstdint>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "compiler/target/target.h"

namespace tenon {

// The block of a matrix product that stays in registers while its sum runs.
struct RegisterTile {
  int64_t rows;
  int64_t columns;  // A whole number of vectors.

  bool operator==(const RegisterTile&) const = default;
};

struct CpuModel {
  // Of a depthwise convolution or a pool: the most taps in a row that stay in registers.
  static constexpr int64_t kWidestWindow = 7;

  // `features` are the extensions that `target` has, which only LLVM knows for a processor's name.
  static CpuModel For(const Target& target, const std::vector<std::string>& features);

  int64_t Lanes(DType dtype) const { return vector_bytes / dtype.bytes(); }
  RegisterTile Tile(DType dtype) const;

  int64_t vector_bytes;
  int64_t vector_registers;
  bool has_fma;
  int64_t l1_bytes;
  int64_t l2_bytes;
  int64_t winograd_side = 4;  // The largest that the target allows, or 0.
};

}  // namespace tenon

#endif  // TENON_COMPILER_BACKENDS_CPU_MODEL_H_
