#include "compiler/backends/llvm/emitter.h"

#include <llvm/IR/MDBuilder.h>

#include "compiler/backends/llvm/arithmetic.h"

namespace tenon::backends {

using loop::Expr;
using loop::ExprKind;
using loop::Stmt;
using loop::StmtKind;

namespace {

// Such an access needs no mask, which would keep a small buffer out of registers.
bool IsSurelyInside(const loop::Buffer& buffer, const Expr& index) {
  if (index->kind != ExprKind::kRamp || loop::AsInt(index->operands[1]) != 1) return false;
  const std::optional<int64_t> first = loop::AsInt(index->operands[0]);
  const std::optional<int64_t> size = loop::AsInt(Product(buffer->shape));
  return first && size && *first >= 0 && *first + index->dtype.lanes <= *size;
}

}  // namespace

LlvmEmitter::LlvmEmitter(llvm::Function* function)
    : function_(function), builder_(function->getContext()) {
  builder_.SetInsertPoint(NewBlock("entry"));
  llvm::FastMathFlags flags;
  flags.setAllowContract();
  builder_.setFastMathFlags(flags);
}

void LlvmEmitter::EmitBody(const Stmt& body) {
  Emit(body);
  builder_.CreateRetVoid();
}

void LlvmEmitter::Emit(const Stmt& statement) {
  computed_.clear();
  switch (statement->kind) {
    case StmtKind::kFor:
      if (statement->loop_kind == loop::LoopKind::kParallel ||
          statement->loop_kind == loop::LoopKind::kBound) {
        EmitParallelLoop(statement);
      } else if (statement->loop_kind == loop::LoopKind::kUnrolled) {
        for (int64_t i = 0; i < loop::IntValue(statement->operands[0]); ++i) {
          Bind(statement->variable, builder_.getInt64(i));
          Emit(statement->children[0]);
        }
      } else {
        EmitSerialLoop(statement);
      }
      return;
    case StmtKind::kIf:
      EmitIf(statement);
      return;
    case StmtKind::kStore:
      EmitStore(statement);
      return;
    case StmtKind::kPrefetch:
      EmitPrefetch(statement);
      return;
    case StmtKind::kEvaluate:
      ValueOf(statement->operands[0]);
      return;
    case StmtKind::kLet:
      Bind(statement->variable, ValueOf(statement->operands[0]));
      break;
    case StmtKind::kAllocate:
      Bind(statement->buffer, EmitAllocation(statement->buffer));
      break;
    case StmtKind::kSeq:
      break;
    case StmtKind::kBlock:
    case StmtKind::kRealize:
    case StmtKind::kAttribute:
      llvm_unreachable("loop::Normalize removes these");
  }
  for (const Stmt& child : statement->children) Emit(child);
}

void LlvmEmitter::EmitSerialLoop(const Stmt& loop) {
  llvm::Value* extent = ValueOf(loop->operands[0]);
  llvm::BasicBlock* before = builder_.GetInsertBlock();
  llvm::BasicBlock* body = NewBlock("loop");
  llvm::BasicBlock* after = NewBlock("loop.end");
  builder_.CreateCondBr(builder_.CreateICmpSGT(extent, builder_.getInt64(0)), body, after);

  builder_.SetInsertPoint(body);
  llvm::PHINode* index = builder_.CreatePHI(builder_.getInt64Ty(), 2, loop->variable->name);
  index->addIncoming(builder_.getInt64(0), before);
  Bind(loop->variable, index);
  Emit(loop->children[0]);
  llvm::Value* next = builder_.CreateAdd(index, builder_.getInt64(1), "", true, true);
  index->addIncoming(next, builder_.GetInsertBlock());
  builder_.CreateCondBr(builder_.CreateICmpNE(next, extent), body, after);
  builder_.SetInsertPoint(after);
}

void LlvmEmitter::EmitStridedLoop(const Stmt& loop, llvm::Value* first, int64_t stride) {
  llvm::Value* extent = ValueOf(loop->operands[0]);
  llvm::BasicBlock* before = builder_.GetInsertBlock();
  llvm::BasicBlock* body = NewBlock("own");
  llvm::BasicBlock* after = NewBlock("own.end");
  builder_.CreateCondBr(builder_.CreateICmpSLT(first, extent), body, after);

  builder_.SetInsertPoint(body);
  llvm::PHINode* index = builder_.CreatePHI(builder_.getInt64Ty(), 2, loop->variable->name);
  index->addIncoming(first, before);
  Bind(loop->variable, index);
  Emit(loop->children[0]);
  if (stride == 0) {
    builder_.CreateBr(after);
  } else {
    llvm::Value* next = builder_.CreateAdd(index, builder_.getInt64(stride), "", true, true);
    index->addIncoming(next, builder_.GetInsertBlock());
    builder_.CreateCondBr(builder_.CreateICmpSLT(next, extent), body, after);
  }
  builder_.SetInsertPoint(after);
}

void LlvmEmitter::EmitPrefetch(const Stmt& prefetch) {
  // A read, of data, to be kept in every cache. Zen 5 gains far less by a hint for the outer ones.
  llvm::Value* address = Addresses(prefetch->buffer, prefetch->operands[0])[0];
  builder_.CreateIntrinsic(
      llvm::Intrinsic::prefetch, {address->getType()},
      {address, builder_.getInt32(0), builder_.getInt32(3), builder_.getInt32(1)});
}

llvm::Align LlvmEmitter::AlignmentOf(const loop::Buffer& buffer, const Expr& /*index*/) const {
  return llvm::Align(buffer->dtype.bytes());
}

void LlvmEmitter::EmitIf(const Stmt& statement) {
  llvm::Value* condition = ValueOf(statement->operands[0]);
  if (condition->getType()->isVectorTy()) {
    mask_ = condition;
    Emit(statement->children[0]);
    mask_ = nullptr;
    return;
  }
  llvm::BasicBlock* sides[] = {NewBlock("then"), NewBlock("else")};
  llvm::BasicBlock* after = NewBlock("if.end");
  builder_.CreateCondBr(condition, sides[0], sides[1]);
  for (int side = 0; side < 2; ++side) {
    builder_.SetInsertPoint(sides[side]);
    Emit(statement->children[side]);
    builder_.CreateBr(after);
  }
  builder_.SetInsertPoint(after);
}

void LlvmEmitter::EmitStore(const Stmt& store) {
  const Expr& stored = store->operands[1];
  llvm::Value* value = ValueOf(stored);
  if (stored->dtype.is_bool()) {
    value = builder_.CreateZExt(value, MemoryType(builder_.getContext(), stored->dtype));
  }
  const llvm::Align alignment = AlignmentOf(store->buffer, store->operands[0]);
  const std::vector<llvm::Value*> addresses = Addresses(store->buffer, store->operands[0]);
  if (mask_ != nullptr && !IsSurelyInside(store->buffer, store->operands[0])) {
    builder_.CreateMaskedStore(value, addresses[0], alignment, mask_);
    return;
  }
  if (mask_ != nullptr) {
    value = builder_.CreateSelect(
        mask_, value, builder_.CreateAlignedLoad(value->getType(), addresses[0], alignment));
  }
  for (size_t lane = 0; lane < addresses.size(); ++lane) {
    llvm::Value* part = addresses.size() == 1 ? value : builder_.CreateExtractElement(value, lane);
    builder_.CreateAlignedStore(part, addresses[lane], alignment);
  }
}

llvm::Value* LlvmEmitter::ValueOf(const Expr& expr) {
  if (expr->kind == ExprKind::kVariable) return variables_.at(expr.get());
  if (const auto found = computed_.find(expr.get()); found != computed_.end()) return found->second;
  llvm::Value* value = EmitExpr(expr);
  computed_.emplace(expr.get(), value);
  return value;
}

llvm::Value* LlvmEmitter::EmitExpr(const Expr& expr) {
  if (llvm::Value* own = EmitOwn(expr)) return own;
  if (expr->kind == ExprKind::kLoad) return EmitLoad(expr);
  if (expr->kind == ExprKind::kRamp) return EmitRamp(expr);
  if (expr->kind == ExprKind::kCall) {
    if (expr->intrinsic == loop::Intrinsic::kIfThenElse) return EmitIfThenElse(expr);
    if (expr->intrinsic == loop::Intrinsic::kCheckedIndex) return EmitCheckedIndex(expr);
  }
  llvm::SmallVector<llvm::Value*> operands;
  for (const Expr& operand : expr->operands) operands.push_back(ValueOf(operand));
  return EmitArithmetic(builder_, expr, operands);
}

llvm::Value* LlvmEmitter::EmitLoad(const Expr& load) {
  llvm::Type* type = MemoryType(builder_.getContext(), load->dtype);
  const llvm::Align alignment = AlignmentOf(load->buffer, load->operands[0]);
  const std::vector<llvm::Value*> addresses = Addresses(load->buffer, load->operands[0]);
  llvm::Value* value = llvm::PoisonValue::get(type);
  const bool is_masked =
      mask_ != nullptr && type->isVectorTy() && !IsSurelyInside(load->buffer, load->operands[0]);
  if (addresses.size() == 1 && is_masked) {
    value = builder_.CreateMaskedLoad(type, addresses[0], alignment, mask_,
                                      llvm::Constant::getNullValue(type));
  } else if (addresses.size() == 1) {
    value = builder_.CreateAlignedLoad(type, addresses[0], alignment);
  } else {
    for (size_t lane = 0; lane < addresses.size(); ++lane) {
      llvm::Value* address = addresses[lane];
      if (is_masked) {
        address = builder_.CreateSelect(builder_.CreateExtractElement(mask_, lane), address,
                                        addresses[0]);
      }
      llvm::Value* part = builder_.CreateAlignedLoad(type->getScalarType(), address, alignment);
      value = builder_.CreateInsertElement(value, part, lane);
    }
  }
  return load->dtype.is_bool() ? builder_.CreateIsNotNull(value) : value;
}

llvm::Value* LlvmEmitter::EmitRamp(const Expr& ramp) {
  const unsigned lanes = ramp->dtype.lanes;
  llvm::Value* base = builder_.CreateVectorSplat(lanes, ValueOf(ramp->operands[0]));
  llvm::Value* stride = builder_.CreateVectorSplat(lanes, ValueOf(ramp->operands[1]));
  return builder_.CreateAdd(base,
                            builder_.CreateMul(stride, builder_.CreateStepVector(base->getType())));
}

llvm::Value* LlvmEmitter::EmitIfThenElse(const Expr& call) {
  llvm::Value* condition = ValueOf(call->operands[0]);
  llvm::BasicBlock* sides[] = {NewBlock("then"), NewBlock("else")};
  llvm::BasicBlock* after = NewBlock("if.end");
  builder_.CreateCondBr(condition, sides[0], sides[1]);
  builder_.SetInsertPoint(after);
  llvm::PHINode* result = builder_.CreatePHI(RegisterType(builder_.getContext(), call->dtype), 2);

  const auto computed_before = computed_;
  for (int side = 0; side < 2; ++side) {
    builder_.SetInsertPoint(sides[side]);
    llvm::Value* value = ValueOf(call->operands[1 + side]);
    result->addIncoming(value, builder_.GetInsertBlock());
    builder_.CreateBr(after);
    computed_ = computed_before;
  }
  builder_.SetInsertPoint(after);
  return result;
}

llvm::Value* LlvmEmitter::EmitCheckedIndex(const Expr& call) {
  llvm::Value* given = ValueOf(call->operands[0]);
  llvm::Value* extent = ValueOf(call->operands[1]);
  llvm::Value* check = ValueOf(call->operands[2]);
  llvm::Value* wrapped = builder_.CreateAdd(given, extent);
  llvm::Value* index = builder_.CreateSelect(builder_.CreateIsNeg(given), wrapped, given);
  llvm::Value* valid = builder_.CreateICmpULT(index, extent);

  llvm::BasicBlock* report = NewBlock("bad.index");
  llvm::BasicBlock* after = NewBlock("checked");
  builder_.CreateCondBr(valid, after, report,
                        llvm::MDBuilder(builder_.getContext()).createLikelyBranchWeights());
  builder_.SetInsertPoint(report);
  EmitBadIndexReport(check, given, extent);
  builder_.CreateBr(after);
  builder_.SetInsertPoint(after);
  return builder_.CreateSelect(valid, index, builder_.getInt64(0));
}

std::vector<llvm::Value*> LlvmEmitter::Addresses(const loop::Buffer& buffer, const Expr& index) {
  llvm::Type* element = MemoryType(builder_.getContext(), buffer->dtype);
  const auto address = [&](llvm::Value* offset) {
    return builder_.CreateGEP(element, ValueOf(buffer), offset);
  };
  if (index->dtype.lanes == 1) return {address(ValueOf(index))};

  std::vector<llvm::Value*> addresses(index->dtype.lanes);
  if (index->kind != ExprKind::kRamp) {
    for (size_t lane = 0; lane < addresses.size(); ++lane) {
      addresses[lane] = address(builder_.CreateExtractElement(ValueOf(index), lane));
    }
    return addresses;
  }
  llvm::Value* first = address(ValueOf(index->operands[0]));
  if (loop::AsInt(index->operands[1]) == 1) return {first};
  for (size_t lane = 0; lane < addresses.size(); ++lane) {
    llvm::Value* offset = builder_.CreateMul(ValueOf(index->operands[1]), builder_.getInt64(lane));
    addresses[lane] = builder_.CreateGEP(element, first, offset);
  }
  return addresses;
}

llvm::Value* LlvmEmitter::EmitStackAllocation(llvm::Type* type, int64_t alignment) {
  // Only an allocation in the entry block is made once, and can become registers.
  llvm::BasicBlock& entry = function_->getEntryBlock();
  llvm::AllocaInst* memory = llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
  memory->setAlignment(llvm::Align(alignment));
  return memory;
}

llvm::BasicBlock* LlvmEmitter::NewBlock(const char* name) {
  return llvm::BasicBlock::Create(function_->getContext(), name, function_);
}

}  // namespace tenon::backends
