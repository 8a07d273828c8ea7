// The loop IR's types and arithmetic in LLVM IR. Each result equals what loop/fold.h gives.

#ifndef TENON_COMPILER_BACKENDS_LLVM_ARITHMETIC_H_
#define TENON_COMPILER_BACKENDS_LLVM_ARITHMETIC_H_

#include <llvm/IR/IRBuilder.h>

#include "compiler/loop/expr.h"

namespace tenon::backends {

llvm::Type* RegisterType(llvm::LLVMContext& context, DType dtype);
llvm::Type* MemoryType(llvm::LLVMContext& context, DType dtype);

// `expr` is a constant, a cast, a binary operation, a select, a broadcast or a call of a
// mathematical function, and `operands` are the values of its own.
llvm::Value* EmitArithmetic(llvm::IRBuilder<>& builder, const loop::Expr& expr,
                            llvm::ArrayRef<llvm::Value*> operands);

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_LLVM_ARITHMETIC_H_
