// NVIDIA's own instructions, in LLVM IR.

#ifndef TENON_COMPILER_BACKENDS_CUDA_PRIMITIVES_H_
#define TENON_COMPILER_BACKENDS_CUDA_PRIMITIVES_H_

#include <llvm/IR/IRBuilder.h>

#include "compiler/loop/expr.h"

namespace tenon::backends {

// `call` is one of gpu/loops/primitives.h or of kernels/ptx.h. Where it takes a load for its place,
// the operand is the address.
llvm::Value* EmitCudaPrimitive(llvm::IRBuilder<>& builder, const loop::Expr& call,
                               llvm::ArrayRef<llvm::Value*> operands);

// Of float32. The relative error is about (2 + 1.5 |x|) units of the last place.
llvm::Value* EmitApproximateExp(llvm::IRBuilder<>& builder, llvm::Value* x);

// A cast between float32 and a 16-bit float, on sm_80 or later.
llvm::Value* EmitCudaHalfCast(llvm::IRBuilder<>& builder, const loop::Expr& cast,
                              llvm::Value* value);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_CUDA_PRIMITIVES_H_
