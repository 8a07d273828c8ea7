#include <algorithm>
#include <map>
#include <utility>

#include "compiler/loop/passes.h"
#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

// `expr` as a base and a stride, if it is a ramp or a broadcast.
std::optional<std::pair<Expr, Expr>> AsRamp(const Expr& expr) {
  if (expr->kind == ExprKind::kRamp) return std::pair(expr->operands[0], expr->operands[1]);
  if (expr->kind == ExprKind::kBroadcast) return std::pair(expr->operands[0], Expr(0));
  return std::nullopt;
}

// Keeps linear arithmetic on ramps a ramp, which is what makes an access dense.
Expr KeepRamp(const Expr& expr) {
  if (expr->kind != ExprKind::kBinary || expr->dtype.element() != kIndex) return expr;
  const auto a = AsRamp(expr->operands[0]);
  const auto b = AsRamp(expr->operands[1]);
  if (!a || !b) return expr;
  const auto& [a_base, a_stride] = *a;
  const auto& [b_base, b_stride] = *b;
  const int64_t lanes = expr->dtype.lanes;
  if (expr->op == BinaryOp::kAdd) return Ramp(a_base + b_base, a_stride + b_stride, lanes);
  if (expr->op == BinaryOp::kSub) return Ramp(a_base - b_base, a_stride - b_stride, lanes);
  if (expr->op == BinaryOp::kMul && (AsInt(a_stride) == 0 || AsInt(b_stride) == 0)) {
    return Ramp(a_base * b_base, a_stride * b_base + b_stride * a_base, lanes);
  }
  return expr;
}

// `varying`, and the variables of the lets in `body` whose values depend on those.
Exprs VaryingVariables(const Stmt& body, Exprs varying) {
  if (body->kind == StmtKind::kLet && UsesAny(body->operands[0], varying)) {
    varying.push_back(body->variable);
  }
  for (const Stmt& child : body->children) varying = VaryingVariables(child, std::move(varying));
  return varying;
}

// Whether all the lanes take one path through `body`, to different elements.
bool RunsInLockstep(const Stmt& body, const Exprs& varying) {
  bool lockstep = true;
  ForEachStmt(body, [&](const Stmt& statement) {
    if (statement->kind == StmtKind::kAllocate) lockstep = false;
    if (statement->operands.empty() || statement->kind == StmtKind::kLet) return;
    if (UsesAny(statement->operands[0], varying) != (statement->kind == StmtKind::kStore)) {
      lockstep = false;
    }
  });
  ForEachExpr(body, [&](const Expr& expr) {
    if (expr->dtype.lanes != 1) lockstep = false;
    const bool branches =
        IsCall(expr, Intrinsic::kIfThenElse) || IsCall(expr, Intrinsic::kCheckedIndex);
    if (branches && UsesAny(expr->operands[0], varying)) lockstep = false;
  });
  return lockstep;
}

bool StoresDensely(const Stmt& body) {
  bool is_dense = true;
  ForEachStmt(body, [&](const Stmt& statement) {
    if (statement->kind != StmtKind::kStore) return;
    const Expr& index = statement->operands[0];
    is_dense &= index->kind == ExprKind::kRamp && AsInt(index->operands[1]) == 1;
  });
  return is_dense;
}

Stmt VectorizeLoop(const Stmt& loop) {
  const Expr& lane = loop->variable;
  const Stmt& body = loop->children[0];
  const Exprs varying = VaryingVariables(body, {lane});
  const bool is_masked = loop->name == kMaskedLanes && body->kind == StmtKind::kIf &&
                         IsEmpty(body->children[1]) && UsesAny(body->operands[0], varying);
  Stmt serial = For(lane, loop->operands[0], LoopKind::kSerial, body);
  if (!RunsInLockstep(is_masked ? body->children[0] : body, varying)) return serial;

  const int64_t lanes = IntValue(loop->operands[0]);
  std::map<const ExprNode*, Expr> vectors;
  for (const Expr& variable : varying) {
    vectors[variable.get()] = variable.Is(lane)
                                  ? Ramp(0, 1, lanes)
                                  : Variable(variable->name, variable->dtype.WithLanes(lanes));
  }
  const Stmt widened = RewriteExprs(body, [&](const Expr& expr) {
    return vectors.contains(expr.get()) ? vectors.at(expr.get()) : KeepRamp(expr);
  });
  if (is_masked && !StoresDensely(widened)) return serial;
  return RewriteStmts(widened, [&](const Stmt& statement) {
    const auto value = [&] { return Broadcast(statement->operands.back(), lanes); };
    if (statement->kind == StmtKind::kLet && vectors.contains(statement->variable.get())) {
      return Let(vectors.at(statement->variable.get()), value(), statement->children[0]);
    }
    if (statement->kind != StmtKind::kStore) return statement;
    return Store(statement->buffer, statement->indices(), value());
  });
}

}  // namespace

Stmt Vectorize(const Stmt& body) {
  return RewriteStmts(body, [](const Stmt& statement) {
    return IsLoop(statement, LoopKind::kVectorized) ? VectorizeLoop(statement) : statement;
  });
}

}  // namespace tenon::loop
