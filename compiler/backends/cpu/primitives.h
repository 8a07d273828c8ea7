// The processor's own operations on vectors, as calls of loop::Intrinsic::kPrimitive.
//
// One with the name of a DotProduct, or with none, is EmitDotProduct. These make the others.

#ifndef TENON_COMPILER_BACKENDS_CPU_PRIMITIVES_H_
#define TENON_COMPILER_BACKENDS_CPU_PRIMITIVES_H_

#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "compiler/backends/cpu/dot_product.h"
#include "compiler/loop/expr.h"

namespace tenon::backends {

// See EmitCodeProduct. `word` is a scalar, and all three are int32.
loop::Expr CodeProduct(const DotProduct& dot, const loop::Expr& sums, const loop::Expr& word,
                       const loop::Expr& codes);

// A vector like `a`, each of whose lanes comes from the lane that `source` gives for it. Those of
// `b` are counted after those of `a`.
loop::Expr Shuffle(const loop::Expr& a, const loop::Expr& b,
                   absl::FunctionRef<int64_t(int64_t lane)> source);

// In a vectorised loop: `value` as it is in the lane whose number is this one's xor `distance`. The
// loop's extent must be a multiple of a power of two that is above the distance.
loop::Expr FromLane(const loop::Expr& value, int64_t distance);

// x * 2^n, of float32, for a whole n. It needs AVX-512.
loop::Expr TimesPowerOfTwo(const loop::Expr& x, const loop::Expr& n);

// How many threads a parallel loop would have here. Within a task, that is one.
inline constexpr char kThreads[] = "threads";

// The DotProduct that a primitive needs the processor to have, or null.
const DotProduct* InstructionOf(std::string_view primitive);

llvm::Value* EmitPrimitive(llvm::IRBuilderBase& builder, std::string_view primitive,
                           std::span<llvm::Value* const> operands);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_PRIMITIVES_H_
