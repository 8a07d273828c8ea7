// A kernel, and each parallel loop in it, becomes two LLVM functions: a body that takes every
// buffer as a `noalias` parameter, and a thunk with the ABI's signature that unpacks them and calls
// it.

#include "compiler/backends/cpu/emit.h"

#include <llvm/IR/Module.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "base/devices/kernel_abi.h"
#include "base/status.h"
#include "compiler/backends/cpu/primitives.h"
#include "compiler/backends/llvm/arithmetic.h"
#include "compiler/backends/llvm/emitter.h"
#include "compiler/loop/fold.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/walk.h"

namespace tenon::backends {
namespace {

using llvm::Value;
using loop::Buffer;
using loop::Expr;
using loop::Stmt;

// A larger buffer lives in the workspace or, inside a parallel loop, in the thread's scratch area.
constexpr int64_t kMaxStackBytes = 8 << 10;

bool IsOpenAllocation(const Stmt& statement) {
  return statement->kind == loop::StmtKind::kAllocate && !IsStatic(statement->buffer->shape);
}

// The buffers of open size within a parallel loop, which lie at the start of a thread's scratch
// area. Their sizes depend only on the kernel's extents.
struct OpenScratch {
  explicit OpenScratch(const Stmt& loop) {
    loop::ForEachStmt(loop, [&](const Stmt& node) {
      if (!IsOpenAllocation(node) || !offsets.emplace(node->buffer.get(), bytes).second) return;
      const Expr own = Product(node->buffer->shape) * node->buffer->dtype.bytes();
      bytes = bytes + CeilDiv(own, kBufferAlignment) * kBufferAlignment;
    });
  }

  std::map<const loop::BufferNode*, Expr> offsets;
  Expr bytes = 0;
};

absl::Status VerifyOpenAllocations(const Stmt& body) {
  const auto is_unknown = [](const Expr& part) {
    return part->buffer || (part->kind == loop::ExprKind::kVariable && !IsExtentVariable(part));
  };
  return Any(OpenScratch(body).bytes, is_unknown) ? VerifyAllocations(body) : absl::OkStatus();
}

// Only a task has a scratch area, so a buffer of open size outside any gets one of its own.
Stmt WithOpenBuffersInTasks(const Stmt& statement) {
  if (IsLoop(statement, loop::LoopKind::kParallel)) return statement;
  if (IsOpenAllocation(statement))
    return For(loop::Variable("task"), 1, loop::LoopKind::kParallel, statement);
  return RewriteChildren(statement, WithOpenBuffersInTasks);
}

// What a statement uses and does not define, in order of first use.
struct FreeNames {
  std::vector<Buffer> buffers;
  loop::Exprs variables;
};

FreeNames FindFreeNames(const Stmt& statement) {
  std::set<const void*> seen;
  loop::ForEachStmt(statement, [&](const Stmt& node) {
    if (node->variable) seen.insert(node->variable.get());
    if (node->kind == loop::StmtKind::kAllocate) seen.insert(node->buffer.get());
  });
  FreeNames names;
  const auto use = [&](const Buffer& buffer) {
    if (buffer && seen.insert(buffer.get()).second) names.buffers.push_back(buffer);
  };
  loop::ForEachStmt(statement, [&](const Stmt& node) { use(node->buffer); });
  const auto visit = [&](const Expr& expr) {
    use(expr->buffer);
    if (expr->kind == loop::ExprKind::kVariable && seen.insert(expr.get()).second) {
      names.variables.push_back(expr);
    }
  };
  loop::ForEachExpr(statement, visit);
  ForEach(OpenScratch(statement).bytes, visit);
  return names;
}

llvm::Function* Declare(llvm::Module& module, const llvm::Twine& name,
                        llvm::ArrayRef<llvm::Type*> parameters) {
  auto* type =
      llvm::FunctionType::get(llvm::Type::getVoidTy(module.getContext()), parameters, false);
  auto* function = llvm::Function::Create(type, llvm::Function::InternalLinkage, name, module);
  function->addFnAttr(llvm::Attribute::NoUnwind);
  return function;
}

// Declares a body. Its parameters are the KernelCall, a memory area, `buffer_count` buffers, and
// then `scalars`.
llvm::Function* DeclareBody(llvm::Module& module, const llvm::Twine& name, size_t buffer_count,
                            llvm::ArrayRef<llvm::Type*> scalars) {
  llvm::LLVMContext& context = module.getContext();
  std::vector<llvm::Type*> parameters(2 + buffer_count, llvm::PointerType::getUnqual(context));
  parameters.insert(parameters.end(), scalars.begin(), scalars.end());
  llvm::Function* body = Declare(module, name, parameters);
  for (unsigned i = 1; i < 2 + buffer_count; ++i) {
    body->addParamAttr(i, llvm::Attribute::NoAlias);
    body->addParamAttr(i,
                       llvm::Attribute::getWithAlignment(context, llvm::Align(kBufferAlignment)));
  }
  return body;
}

Value* LoadPointer(llvm::IRBuilder<>& builder, Value* base, size_t offset) {
  return builder.CreateLoad(builder.getPtrTy(),
                            builder.CreateConstGEP1_64(builder.getInt8Ty(), base, offset));
}

// Whether it takes a vector of float32 to integers that int32 holds.
bool IsNarrowingCast(const Expr& expr) {
  return expr->kind == loop::ExprKind::kCast && expr->dtype.lanes > 1 && expr->dtype.is_integer() &&
         (expr->dtype.bits <= 16 || expr->dtype.element() == kInt32) &&
         expr->operands[0]->dtype.element() == kFloat32;
}

// LLVM's own saturating cast takes one lane at a time on x86.
Value* EmitNarrowingCast(llvm::IRBuilder<>& builder, DType to, Value* value) {
  llvm::Type* floats = value->getType();
  llvm::Type* integers = floats->getWithNewType(builder.getInt32Ty());
  const auto constant = [&](const Expr& integer) {
    return llvm::ConstantFP::get(floats, static_cast<double>(loop::IntValue(integer)));
  };
  Value* lowest = constant(loop::Lowest(to.element()));
  Value* highest = constant(loop::Highest(to.element()));
  if (to.is_signed())
    value = builder.CreateSelect(builder.CreateFCmpORD(value, value), value, constant(0));
  value = builder.CreateSelect(builder.CreateFCmpOGT(value, lowest), value, lowest);
  Value* fits = builder.CreateFCmpOLT(value, highest);
  // The highest int32 is no float32.
  if (to.bits == 32) {
    return builder.CreateSelect(fits, builder.CreateFPToSI(value, integers),
                                llvm::ConstantInt::get(integers, INT32_MAX));
  }
  return builder.CreateTrunc(
      builder.CreateFPToSI(builder.CreateSelect(fits, value, highest), integers),
      RegisterType(builder.getContext(), to));
}

// Emits a body that DeclareBody declared.
class CpuEmitter : public LlvmEmitter {
 public:
  CpuEmitter(llvm::Function* body, const std::vector<Buffer>& buffers, bool is_task,
             KernelCode& needs)
      : LlvmEmitter(body), body_(body), is_task_(is_task), needs_(needs) {
    for (unsigned i = 0; i < buffers.size(); ++i) {
      body->getArg(2 + i)->setName(buffers[i]->name);
      Bind(buffers[i], body->getArg(2 + i));
    }
  }

 private:
  Value* call() const { return body_->getArg(0); }

  Value* Threads() {
    if (is_task_) return builder().getInt64(1);
    return builder().CreateLoad(
        builder().getInt64Ty(),
        builder().CreateConstGEP1_64(builder().getInt8Ty(), call(), offsetof(KernelCall, threads)));
  }

  Value* EmitOwn(const Expr& expr) override {
    const loop::Exprs& operands = expr->operands;
    if (IsNarrowingCast(expr))
      return EmitNarrowingCast(builder(), expr->dtype, ValueOf(operands[0]));
    if (expr->kind == loop::ExprKind::kCast && expr->dtype.element() == kBFloat16) {
      llvm::Type* bits = RegisterType(builder().getContext(), expr->dtype);
      llvm::Type* halves = bits->getWithNewType(builder().getBFloatTy());
      return builder().CreateBitCast(builder().CreateFPTrunc(ValueOf(operands[0]), halves), bits);
    }
    if (expr->kind == loop::ExprKind::kCast && operands[0]->dtype.element() == kFloat16) {
      llvm::Type* floats = RegisterType(builder().getContext(), expr->dtype);
      llvm::Type* halves = floats->getWithNewType(builder().getHalfTy());
      return builder().CreateFPExt(builder().CreateBitCast(ValueOf(operands[0]), halves), floats);
    }
    if (!IsCall(expr, loop::Intrinsic::kPrimitive)) return nullptr;
    if (expr->name == kThreads) return Threads();
    std::vector<Value*> values;
    for (const Expr& operand : operands) values.push_back(ValueOf(operand));
    return EmitPrimitive(builder(), expr->name, values);
  }

  Value* EmitAllocation(const Buffer& buffer) override {
    if (!IsStatic(buffer->shape)) return InArea(open_.offsets.at(buffer.get()));
    const int64_t count = loop::IntValue(loop::Product(buffer->shape));
    const int64_t bytes = count * buffer->dtype.bytes();
    if (bytes <= kMaxStackBytes) {
      llvm::Type* element = MemoryType(builder().getContext(), buffer->dtype);
      return EmitStackAllocation(llvm::ArrayType::get(element, count), kBufferAlignment);
    }
    const int64_t offset = area_bytes_;
    area_bytes_ += loop::RoundUp(bytes, kBufferAlignment);
    int64_t& needed = is_task_ ? needs_.scratch_bytes : needs_.workspace_bytes;
    needed = std::max(needed, area_bytes_);
    return InArea(open_.bytes + offset);
  }

  Value* InArea(Expr offset) {
    // The emitter knows a node by its address, which must not pass to another.
    return builder().CreateGEP(builder().getInt8Ty(), body_->getArg(1),
                               ValueOf(offsets_.emplace_back(std::move(offset))));
  }

  void EmitParallelLoop(const Stmt& loop) override {
    // A GPU's blocks are tasks, and the threads of one are too small to be.
    if (is_task_ ||
        (loop->loop_kind == loop::LoopKind::kBound && !loop->name.starts_with("block"))) {
      EmitSerialLoop(loop);
      return;
    }
    const FreeNames names = FindFreeNames(loop);
    std::vector<Value*> captures = {call()};
    for (const Buffer& buffer : names.buffers) captures.push_back(ValueOf(buffer));
    for (const Expr& variable : names.variables) captures.push_back(ValueOf(variable));

    std::vector<llvm::Type*> fields(captures.size());
    std::ranges::transform(captures, fields.begin(), &Value::getType);
    llvm::StructType* closure_type = llvm::StructType::get(builder().getContext(), fields);
    Value* closure = EmitStackAllocation(closure_type, kBufferAlignment);
    for (unsigned i = 0; i < captures.size(); ++i) {
      builder().CreateStore(captures[i], builder().CreateStructGEP(closure_type, closure, i));
    }
    llvm::Function* task = EmitTask(loop, names, closure_type);
    if (const Expr open = OpenScratch(loop).bytes; !loop::AsInt(open)) {
      CallRuntime(offsetof(KernelCall, reserve_scratch),
                  {call(), ValueOf(offsets_.emplace_back(open + needs_.scratch_bytes))});
    }
    CallRuntime(offsetof(KernelCall, parallel_for),
                {call(), task, closure, ValueOf(loop->operands[0])});
  }

  // The KernelTask for one iteration of `loop`.
  llvm::Function* EmitTask(const Stmt& loop, const FreeNames& names,
                           llvm::StructType* closure_type) {
    llvm::Module& module = *body_->getParent();
    std::vector<llvm::Type*> scalars = closure_type->elements().take_back(names.variables.size());
    scalars.push_back(builder().getInt64Ty());
    llvm::Function* body =
        DeclareBody(module, body_->getName() + ".loop", names.buffers.size(), scalars);
    CpuEmitter emitter(body, names.buffers, true, needs_);
    emitter.open_ = OpenScratch(loop);
    unsigned next = 2 + names.buffers.size();
    for (const Expr& variable : names.variables) emitter.Bind(variable, body->getArg(next++));
    emitter.Bind(loop->variable, body->getArg(next));
    emitter.EmitBody(loop->children[0]);

    llvm::Type* pointer = builder().getPtrTy();
    llvm::Function* task =
        Declare(module, body_->getName() + ".task", {pointer, builder().getInt64Ty(), pointer});
    llvm::IRBuilder<> thunk(llvm::BasicBlock::Create(module.getContext(), "entry", task));
    std::vector<Value*> arguments;
    for (unsigned i = 0; i < closure_type->getNumElements(); ++i) {
      arguments.push_back(
          thunk.CreateLoad(closure_type->getElementType(i),
                           thunk.CreateStructGEP(closure_type, task->getArg(0), i)));
    }
    arguments.insert(arguments.begin() + 1, task->getArg(2));
    arguments.push_back(task->getArg(1));
    thunk.CreateCall(body, arguments);
    thunk.CreateRetVoid();
    return task;
  }

  void EmitBadIndexReport(Value* check, Value* index, Value* extent) override {
    CallRuntime(offsetof(KernelCall, report_bad_index), {call(), check, index, extent});
  }

  // Calls the function pointer at this offset in the KernelCall.
  void CallRuntime(size_t offset, llvm::ArrayRef<Value*> arguments) {
    std::vector<llvm::Type*> types(arguments.size());
    std::ranges::transform(arguments, types.begin(), &Value::getType);
    builder().CreateCall(llvm::FunctionType::get(builder().getVoidTy(), types, false),
                         LoadPointer(builder(), call(), offset), arguments);
  }

  llvm::Function* body_;
  bool is_task_;
  KernelCode& needs_;
  int64_t area_bytes_ = 0;
  OpenScratch open_{loop::Seq({})};
  loop::Exprs offsets_;
};

}  // namespace

absl::StatusOr<KernelCode> EmitCpuKernel(const loop::Function& function, llvm::Module& module) {
  TENON_RETURN_IF_ERROR(VerifyOpenAllocations(function.body));
  KernelCode needs;
  const size_t buffer_count = function.parameters.size();
  llvm::Function* body = DeclareBody(module, function.name + ".body", buffer_count, {});
  CpuEmitter(body, function.parameters, false, needs)
      .EmitBody(WithOpenBuffersInTasks(function.body));

  auto* pointer = llvm::PointerType::getUnqual(module.getContext());
  llvm::Function* entry = Declare(module, function.name, {pointer});
  entry->setLinkage(llvm::Function::ExternalLinkage);
  llvm::IRBuilder<> thunk(llvm::BasicBlock::Create(module.getContext(), "entry", entry));
  Value* buffers = LoadPointer(thunk, entry->getArg(0), offsetof(KernelCall, buffers));
  const auto buffer = [&](size_t i) { return LoadPointer(thunk, buffers, i * sizeof(void*)); };
  std::vector<Value*> arguments = {entry->getArg(0), llvm::ConstantPointerNull::get(pointer)};
  for (size_t i = 0; i < buffer_count; ++i) arguments.push_back(buffer(i));
  if (needs.workspace_bytes > 0) {
    arguments[1] = buffer(buffer_count);
    if (TakesExtents(function.parameters)) std::swap(arguments[1], arguments.back());
  }
  thunk.CreateCall(body, arguments);
  thunk.CreateRetVoid();
  return needs;
}

}  // namespace tenon::backends
