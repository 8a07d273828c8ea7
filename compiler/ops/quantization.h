#ifndef TENON_COMPILER_OPS_QUANTIZATION_H_
#define TENON_COMPILER_OPS_QUANTIZATION_H_

#include <string_view>

#include "compiler/graph/expr.h"

namespace tenon::ops {

inline constexpr std::string_view kQuantize = "quantize";
inline constexpr std::string_view kDequantizeBlocks = "dequantize_blocks";

// Added to a float32 below 2^22 in size, it rounds that to the nearest integer, with ties to even.
// The integer is then in the low bits of the sum.
inline constexpr double kRoundingShifter = 0x1.8p23;

// The call of quantize in  int32(quantize(x, zero)) - zero,  where `zero` is one literal, or null.
graph::Expr QuantizationCentredBy(const graph::Expr& call);

}  // namespace tenon::ops

#endif  // TENON_COMPILER_OPS_QUANTIZATION_H_
