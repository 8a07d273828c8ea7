// Reads arithmetic of the loop IR as an extent.

#include <unordered_map>

#include "compiler/graph/extent.h"

namespace tenon::graph {
namespace {

using loop::BinaryOp;
using loop::ExprKind;

// Extents are never near the limits of these, so their arithmetic does not wrap.
bool IsExact(DType dtype) { return dtype == kInt64 || dtype == kInt32 || dtype == kBool; }

std::optional<Extent> Combine(BinaryOp op, bool are_bools, const Extent& a, const Extent& b) {
  const bool are_natural = a.least() >= 0 && b.least() >= 0;
  const auto only_if = [](bool holds, const Extent& extent) {
    return holds ? std::optional(extent) : std::nullopt;
  };
  switch (op) {
    case BinaryOp::kAdd:
      return a + b;
    case BinaryOp::kSub:
      return a - b;
    case BinaryOp::kMul:
      return a * b;
    case BinaryOp::kFloorDiv:
      return a / b;
    case BinaryOp::kFloorMod:
      return a % b;
    case BinaryOp::kDiv:
      return only_if(b.least() >= 0, are_natural ? a / b : Max(a, 0) / b - Max(0 - a, 0) / b);
    case BinaryOp::kMod:
      return only_if(are_natural, a % b);
    case BinaryOp::kMin:
      return Min(a, b);
    case BinaryOp::kMax:
      return Max(a, b);
    case BinaryOp::kEq:
      return IsEqual(a, b);
    case BinaryOp::kNe:
      return 1 - IsEqual(a, b);
    case BinaryOp::kLt:
      return IsLess(a, b);
    case BinaryOp::kLe:
      return 1 - IsLess(b, a);
    case BinaryOp::kAnd:
      return only_if(are_bools, a * b);
    case BinaryOp::kOr:
      return only_if(are_bools, 1 - (1 - a) * (1 - b));
    default:
      return std::nullopt;
  }
}

class Reader {
 public:
  explicit Reader(absl::FunctionRef<std::optional<Extent>(const loop::Expr&)> leaf) : leaf_(leaf) {}

  std::optional<Extent> Read(const loop::Expr& expr) {
    if (!known_.contains(expr.get())) known_[expr.get()] = ReadNode(expr);
    return known_.at(expr.get());
  }

 private:
  std::optional<Extent> ReadNode(const loop::Expr& expr) {
    if (!IsExact(expr->dtype)) return std::nullopt;
    if (expr->kind == ExprKind::kInt) return expr->integer;
    const bool is_arithmetic = expr->kind == ExprKind::kBinary || expr->kind == ExprKind::kCast ||
                               expr->kind == ExprKind::kSelect;
    if (!is_arithmetic || !IsExact(expr->operands[0]->dtype)) return leaf_(expr);
    Extents x;
    for (const loop::Expr& operand : expr->operands) {
      const std::optional<Extent> value = Read(operand);
      if (!value) return std::nullopt;
      x.push_back(*value);
    }
    if (expr->kind == ExprKind::kCast) return expr->dtype == kBool ? 1 - IsEqual(x[0], 0) : x[0];
    if (expr->kind == ExprKind::kBinary) return Combine(expr->op, expr->dtype == kBool, x[0], x[1]);
    if (IsBroadcastOfExtents(expr)) return Broadcast(x[2], x[1]);
    return Select(x[0], x[1], x[2]);
  }

  absl::FunctionRef<std::optional<Extent>(const loop::Expr&)> leaf_;
  std::unordered_map<const loop::ExprNode*, std::optional<Extent>> known_;
};

}  // namespace

std::optional<Extent> Extent::Of(const loop::Expr& expr,
                                 absl::FunctionRef<std::optional<Extent>(const loop::Expr&)> leaf) {
  if (expr->kind == ExprKind::kInt) return expr->integer;
  return Reader(leaf).Read(expr);
}

}  // namespace tenon::graph
