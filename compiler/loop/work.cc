#include "compiler/loop/work.h"

#include <algorithm>
#include <cmath>

#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

double FlopsOf(const Expr& node) {
  if (!node->dtype.is_float() || IsCall(node, Intrinsic::kIfThenElse)) return 0;
  if (IsCall(node, Intrinsic::kFma)) return 2;
  return node->kind == ExprKind::kBinary || node->kind == ExprKind::kCall ? 1 : 0;
}

}  // namespace

double WorkCounter::Count(const Expr& count) {
  // The last part of a split loop may be short.
  if (IsBinary(count, BinaryOp::kMin))
    return std::fmin(Count(count->operands[0]), Count(count->operands[1]));
  return AsInt(count) ? static_cast<double>(count->integer) : NAN;
}

void WorkCounter::Add(const Expr& expr, double times) {
  ForEach(expr, [&](const Expr& node) {
    const double lanes = times * static_cast<double>(node->dtype.lanes);
    flops_ += FlopsOf(node) * lanes;
    if (node->kind == ExprKind::kLoad) AddAccesses(node->buffer, lanes);
  });
}

void WorkCounter::Add(const Stmt& statement, double times) {
  for (const Expr& operand : statement->operands) Add(operand, times);
  if (statement->kind == StmtKind::kStore) {
    AddAccesses(statement->buffer,
                times * static_cast<double>(statement->operands.back()->dtype.lanes));
  }
  if (statement->kind == StmtKind::kFor) times *= Count(statement->operands[0]);
  for (const Stmt& child : statement->children) Add(child, times);
}

Work WorkCounter::Total(const std::vector<Buffer>& parameters) const {
  double bytes = 0;
  for (const Buffer& parameter : parameters) {
    if (!accesses_.contains(parameter)) continue;
    bytes += std::min(Count(Product(parameter->shape)), accesses_.at(parameter)) *
             static_cast<double>(parameter->dtype.bytes());
  }
  return std::isfinite(flops_ + bytes) ? Work{flops_, bytes} : Work();
}

Work WorkOf(const Function& function) {
  WorkCounter counter;
  counter.Add(function.body, 1);
  return counter.Total(function.parameters);
}

}  // namespace tenon::loop
