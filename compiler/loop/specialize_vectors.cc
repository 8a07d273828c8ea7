#include <algorithm>

#include "compiler/loop/passes.h"
#include "compiler/loop/simplify.h"
#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

// Whether `expr` is an index that moves with `lane`, times a test of two extents, as broadcasting
// makes it.
bool MayStandStill(const Expr& expr, const Expr& lane) {
  if (!IsBinary(expr, BinaryOp::kMul) || expr->dtype != kIndex) return false;
  const Expr& factor = expr->operands[1];
  if (factor->kind != ExprKind::kCast || !IsBinary(factor->operands[0], BinaryOp::kEq))
    return false;
  const auto is_extent = [&](const Expr& side) {
    return side->operands.empty() && side->kind != ExprKind::kLoad && !side.Is(lane);
  };
  return std::ranges::all_of(factor->operands[0]->operands, is_extent) &&
         Uses(expr->operands[0], lane);
}

Stmt Specialize(const Stmt& vector) {
  const Expr& lane = vector->variable;
  const Expr& lanes = vector->operands[0];
  Stmt body = vector->children[0];
  Expr guard = Bool(true);
  if (body->kind == StmtKind::kIf && IsEmpty(body->children[1])) {
    guard = body->operands[0];
    if (Loads(guard) || !IsConvex(guard, lane)) return vector;
    body = body->children[0];
  }
  Exprs inner;  // A test of these cannot move out of the loop.
  ForEachStmt(body, [&](const Stmt& statement) {
    if (statement->variable) inner.push_back(statement->variable);
  });
  Expr is_dense = Substitute(guard, {lane}, {0});
  const Stmt dense = RewriteExprs(body, [&](const Expr& expr) {
    if (!MayStandStill(expr, lane) || UsesAny(expr->operands[1], inner)) return expr;
    is_dense = And(is_dense, expr->operands[1]->operands[0]);
    return expr->operands[0];
  });
  const Stmt vectors =
      If(Substitute(guard, {lane}, {lanes - 1}), For(lane, lanes, LoopKind::kVectorized, dense),
         For(lane, lanes, LoopKind::kVectorized, If(guard, dense), kMaskedLanes));
  const bool needs_no_other =
      dense == body && IsBinary(guard, BinaryOp::kLt) &&
      Difference(Substitute(guard->operands[0], {lane}, {lane + 1}), guard->operands[0]) == 1 &&
      !Uses(guard->operands[1], lane);
  return If(is_dense, vectors, needs_no_other ? nullptr : WithKind(vector, LoopKind::kSerial));
}

}  // namespace

bool IsConvex(const Expr& condition, const Expr& lane) {
  if (!Uses(condition, lane)) return true;
  const Exprs& sides = condition->operands;
  if (IsBinary(condition, BinaryOp::kAnd))
    return IsConvex(sides[0], lane) && IsConvex(sides[1], lane);
  if (!IsBinary(condition, BinaryOp::kLt) && !IsBinary(condition, BinaryOp::kLe)) return false;
  if (sides[0]->dtype != kIndex) return false;
  return std::ranges::all_of(LinearForm::Of(sides[0] - sides[1]).terms, [&](const auto& term) {
    return term.expr.Is(lane) || !Uses(term.expr, lane);
  });
}

Stmt SpecializeVectors(const Stmt& body) {
  return RewriteStmts(body, [](const Stmt& statement) {
    return IsLoop(statement, LoopKind::kVectorized) ? Specialize(statement) : statement;
  });
}

}  // namespace tenon::loop
