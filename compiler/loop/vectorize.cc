#include <algorithm>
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

// Whether all the lanes of a loop over `lane` take one path through `body`, to different elements.
bool RunsInLockstep(const Stmt& body, const Expr& lane) {
  bool lockstep = true;
  ForEachStmt(body, [&](const Stmt& statement) {
    if (statement->kind == StmtKind::kAllocate) lockstep = false;
    if (statement->operands.empty()) return;
    if (Uses(statement->operands[0], lane) != (statement->kind == StmtKind::kStore)) {
      lockstep = false;
    }
  });
  ForEachExpr(body, [&](const Expr& expr) {
    if (expr->dtype.lanes != 1) lockstep = false;
    const bool branches =
        expr->kind == ExprKind::kCall &&
        (expr->intrinsic == Intrinsic::kIfThenElse || expr->intrinsic == Intrinsic::kCheckedIndex);
    if (branches && Uses(expr->operands[0], lane)) lockstep = false;
  });
  return lockstep;
}

Stmt VectorizeLoop(const Stmt& loop) {
  const Expr& lane = loop->variable;
  const Stmt& body = loop->children[0];
  if (!RunsInLockstep(body, lane)) return For(lane, loop->operands[0], LoopKind::kSerial, body);

  const int64_t lanes = IntValue(loop->operands[0]);
  const Expr ramp = Ramp(0, 1, lanes);
  const Stmt widened =
      RewriteExprs(body, [&](const Expr& expr) { return expr.Is(lane) ? ramp : KeepRamp(expr); });
  return RewriteStmts(widened, [&](const Stmt& statement) {
    if (statement->kind != StmtKind::kStore) return statement;
    return Store(statement->buffer, statement->indices(),
                 Broadcast(statement->operands.back(), lanes));
  });
}

}  // namespace

Stmt Vectorize(const Stmt& body) {
  return RewriteStmts(body, [](const Stmt& statement) {
    const bool marked =
        statement->kind == StmtKind::kFor && statement->loop_kind == LoopKind::kVectorized;
    return marked ? VectorizeLoop(statement) : statement;
  });
}

}  // namespace tenon::loop
