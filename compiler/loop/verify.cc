#include <algorithm>
#include <vector>

#include "base/status.h"
#include "compiler/loop/passes.h"
#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

// `defined` holds the variables and buffers that are in scope.
absl::Status VerifyScopes(const Stmt& statement, std::vector<const void*>& defined) {
  absl::Status status;
  const auto require = [&](const void* identity, const std::string& name) {
    if (std::ranges::count(defined, identity) == 0) {
      status.Update(InputError(name, " is used where it is not defined"));
    }
  };
  for (const Expr& operand : statement->operands) {
    ForEach(operand, [&](const Expr& expr) {
      if (expr->kind == ExprKind::kVariable) require(expr.get(), expr->name);
      if (expr->kind == ExprKind::kLoad) require(expr->buffer.get(), expr->buffer->name);
    });
  }

  const size_t outer_count = defined.size();
  if (statement->variable) defined.push_back(statement->variable.get());
  if (statement->kind == StmtKind::kAllocate) defined.push_back(statement->buffer.get());
  if (statement->buffer) require(statement->buffer.get(), statement->buffer->name);
  for (const Stmt& child : statement->children) status.Update(VerifyScopes(child, defined));
  defined.resize(outer_count);
  return status;
}

}  // namespace

absl::Status Verify(const Function& function) {
  std::vector<const void*> defined;
  defined.reserve(function.parameters.size());
  for (const Buffer& parameter : function.parameters) defined.push_back(parameter.get());
  return Annotate(VerifyScopes(function.body, defined), function.name);
}

}  // namespace tenon::loop
