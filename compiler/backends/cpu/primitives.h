// The processor's own operations on vectors, as calls of loop::Intrinsic::kPrimitive.
//
// One with the name of a DotProduct, or with none, is EmitDotProduct. These make the others.

#ifndef TENON_COMPILER_BACKENDS_CPU_PRIMITIVES_H_
#define TENON_COMPILER_BACKENDS_CPU_PRIMITIVES_H_

#include <span>
#include <string_view>

#include "compiler/backends/cpu/dot_product.h"
#include "compiler/loop/expr.h"

namespace tenon::backends {

// See EmitCodeProduct. `word` is a scalar, and all three are int32.
loop::Expr CodeProduct(const DotProduct& dot, const loop::Expr& sums, const loop::Expr& word,
                       const loop::Expr& codes);

// The sums of neighbouring lanes: those of `a`, and then those of `b`.
loop::Expr AddPairs(const loop::Expr& a, const loop::Expr& b);

// The DotProduct that a primitive needs the processor to have, or null.
const DotProduct* InstructionOf(std::string_view primitive);

llvm::Value* EmitPrimitive(llvm::IRBuilderBase& builder, std::string_view primitive,
                           std::span<llvm::Value* const> operands);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CPU_PRIMITIVES_H_
