#include "compiler/backends/gpu/loops/primitives.h"

#include <algorithm>
#include <string>
#include <utility>

#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

constexpr std::string_view kAxisNames[] = {"blockIdx.x",  "blockIdx.y",  "blockIdx.z",
                                           "threadIdx.x", "threadIdx.y", "threadIdx.z"};

}  // namespace

std::optional<int> GpuAxisOf(const Stmt& statement) {
  if (statement->kind != StmtKind::kFor || statement->loop_kind != LoopKind::kBound)
    return std::nullopt;
  const auto* const name = std::ranges::find(kAxisNames, statement->name);
  if (name == std::end(kAxisNames)) return std::nullopt;
  return static_cast<int>(name - std::begin(kAxisNames));
}

bool Binds(const Stmt& statement, GpuAxes axes) {
  const std::optional<int> axis = GpuAxisOf(statement);
  return axis && axes[*axis];
}

bool HasLoopOver(const Stmt& statement, GpuAxes axes) {
  return Binds(statement, axes) || std::ranges::any_of(statement->children, [&](const Stmt& child) {
           return HasLoopOver(child, axes);
         });
}

Stmt ForAxis(int axis, const Expr& extent, absl::FunctionRef<Stmt(const Expr&)> body) {
  const std::string name(kAxisNames[axis]);
  const Expr variable = Variable({name.front(), name.back()});
  return For(variable, extent, LoopKind::kBound, body(variable), name);
}

Stmt Perform(const char* name, Exprs arguments) {
  return Evaluate(PrimitiveCall(name, kBool, std::move(arguments)));
}

bool Performs(const Stmt& statement, std::string_view name) {
  return statement->kind == StmtKind::kEvaluate && statement->operands[0]->name == name;
}

std::set<Buffer> AllocatedIn(const Stmt& statement) {
  std::set<Buffer> buffers;
  ForEachStmt(statement, [&](const Stmt& each) {
    if (each->kind == StmtKind::kAllocate) buffers.insert(each->buffer);
  });
  return buffers;
}

Effects Effects::Of(const Stmt& statement) {
  Effects effects;
  ForEachExpr(statement, [&](const Expr& expr) {
    if (expr->kind == ExprKind::kLoad) effects.reads.insert(expr->buffer);
  });
  ForEachStmt(statement, [&](const Stmt& each) {
    if (each->kind == StmtKind::kStore) effects.writes.insert(each->buffer);
    if (each->kind != StmtKind::kAllocate) return;
    effects.reads.erase(each->buffer);
    effects.writes.erase(each->buffer);
  });
  return effects;
}

}  // namespace tenon::loop
