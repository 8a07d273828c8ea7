// Translates the loop IR to LLVM IR, apart from what differs between kinds of device.

#ifndef TENON_COMPILER_BACKENDS_LLVM_EMITTER_H_
#define TENON_COMPILER_BACKENDS_LLVM_EMITTER_H_

#include <llvm/IR/IRBuilder.h>

#include <map>
#include <vector>

#include "compiler/loop/stmt.h"

namespace tenon::backends {

// Emits the body of one LLVM function. A bool is an i1 in registers and an i8 in memory, and a
// 16-bit float is an i16.
class LlvmEmitter {
 public:
  // Starts `function`'s entry block.
  explicit LlvmEmitter(llvm::Function* function);
  virtual ~LlvmEmitter() = default;

  void Bind(const loop::Expr& variable, llvm::Value* value) { variables_[variable.get()] = value; }
  void Bind(const loop::Buffer& buffer, llvm::Value* base) { buffers_[buffer.get()] = base; }

  // Emits `body`, whose accesses must be flat, and the function's return.
  void EmitBody(const loop::Stmt& body);

 protected:
  // The memory of an allocated buffer.
  virtual llvm::Value* EmitAllocation(const loop::Buffer& buffer) = 0;
  // A parallel or a bound loop.
  virtual void EmitParallelLoop(const loop::Stmt& loop) = 0;
  virtual void EmitBadIndexReport(llvm::Value* check, llvm::Value* index, llvm::Value* extent) = 0;
  virtual void EmitPrefetch(const loop::Stmt& prefetch);
  // The value of what this kind of device has its own way to compute. Otherwise null.
  virtual llvm::Value* EmitOwn(const loop::Expr& /*expr*/) { return nullptr; }
  virtual llvm::Align AlignmentOf(const loop::Buffer& buffer, const loop::Expr& index) const;

  llvm::IRBuilder<>& builder() { return builder_; }
  llvm::Value* ValueOf(const loop::Buffer& buffer) const { return buffers_.at(buffer.get()); }
  llvm::Value* ValueOf(const loop::Expr& expr);
  llvm::Value* EmitStackAllocation(llvm::Type* type, int64_t alignment);
  void EmitSerialLoop(const loop::Stmt& loop);
  // The iterations from `first` on, at this stride; or with none, that one alone.
  void EmitStridedLoop(const loop::Stmt& loop, llvm::Value* first, int64_t stride);
  llvm::BasicBlock* NewBlock(const char* name);
  // One address for a scalar or dense access, and otherwise one for each lane.
  std::vector<llvm::Value*> Addresses(const loop::Buffer& buffer, const loop::Expr& index);

 private:
  void Emit(const loop::Stmt& statement);
  void EmitIf(const loop::Stmt& statement);
  void EmitStore(const loop::Stmt& store);

  llvm::Value* EmitExpr(const loop::Expr& expr);
  llvm::Value* EmitLoad(const loop::Expr& load);
  llvm::Value* EmitRamp(const loop::Expr& ramp);
  llvm::Value* EmitIfThenElse(const loop::Expr& call);
  llvm::Value* EmitCheckedIndex(const loop::Expr& call);

  llvm::Function* function_;
  llvm::IRBuilder<> builder_;
  llvm::Value* mask_ = nullptr;  // Within an if on a vector: see loop::kMaskedLanes.
  std::map<const loop::ExprNode*, llvm::Value*> variables_;
  std::map<const loop::BufferNode*, llvm::Value*> buffers_;
  // The nodes of the current statement that are computed on every path to the insertion point.
  std::map<const loop::ExprNode*, llvm::Value*> computed_;
};

}  // namespace tenon::backends

#endif  // TENON_COMPILER_BACKENDS_LLVM_EMITTER_H_
