#include "compiler/graph/own_loops.h"

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "base/status.h"
#include "compiler/graph/op.h"
#include "compiler/loop/math.h"
#include "compiler/loop/walk.h"

namespace tenon::graph {
namespace {

using loop::ExprKind;
using loop::Intrinsic;
using loop::Stmt;
using loop::StmtKind;

constexpr int64_t kMaxSteps = 20'000;

// Substitutes values, and lets the loop IR's own folding do the arithmetic.
class LoopRunner {
 public:
  void Provide(const loop::Buffer& buffer, const te::Exprs& elements) {
    for (int64_t i = 0; i < std::ssize(elements); ++i) memory_[{buffer.get(), i}] = elements[i];
  }

  te::Expr ElementOf(const loop::Buffer& buffer, int64_t position) const {
    const auto found = memory_.find({buffer.get(), position});
    return found != memory_.end() ? found->second : loop::Constant(buffer->dtype, 0);
  }

  void Run(const Stmt& statement) {
    if (++steps_ > kMaxSteps) status_.Update(Unsupported("the loops are too long"));
    if (!status_.ok()) return;
    computed_.clear();
    const te::Exprs& operands = statement->operands;
    if (statement->kind == StmtKind::kFor) {
      const int64_t extent = Decided(operands[0]);
      for (int64_t i = 0; i < extent && status_.ok(); ++i) {
        variables_[statement->variable.get()] = i;
        Run(statement->children[0]);
      }
    } else if (statement->kind == StmtKind::kIf) {
      Run(statement->children[Decided(operands[0]) != 0 ? 0 : 1]);
    } else if (statement->kind == StmtKind::kStore) {
      const int64_t position = PositionIn(statement->buffer, statement->indices());
      const te::Expr value = ValueOf(operands.back());
      memory_[{statement->buffer.get(), position}] = value;
    } else {
      if (statement->kind == StmtKind::kLet) {
        const te::Expr value = ValueOf(operands[0]);
        variables_[statement->variable.get()] = value;
      }
      for (const Stmt& child : statement->children) Run(child);
    }
  }

  const absl::Status& status() const { return status_; }

 private:
  int64_t Decided(const te::Expr& expr) {
    const std::optional<int64_t> value = AsInt(ValueOf(expr));
    if (!value) status_.Update(Unsupported("the data decides what the loops do"));
    return value.value_or(0);
  }

  int64_t PositionIn(const loop::Buffer& buffer, const te::Exprs& indices) {
    flat_.push_back(FlatIndex(indices, buffer->shape));
    return Decided(flat_.back());
  }

  te::Expr ValueOf(const te::Expr& expr) {
    if (expr->kind == ExprKind::kVariable) return variables_.at(expr.get());
    if (expr->kind == ExprKind::kInt || expr->kind == ExprKind::kFloat) return expr;
    te::Expr& known = computed_[expr.get()];
    if (!known) known = Compute(expr);
    return known;
  }

  te::Expr Compute(const te::Expr& expr) {
    const te::Exprs& operands = expr->operands;
    if (expr->kind == ExprKind::kLoad)
      return ElementOf(expr->buffer, PositionIn(expr->buffer, operands));
    if (IsCall(expr, Intrinsic::kIfThenElse))
      return ValueOf(operands[Decided(operands[0]) != 0 ? 1 : 2]);
    te::Exprs values;
    for (const te::Expr& operand : operands) values.push_back(ValueOf(operand));
    te::Expr result = WithOperands(expr, values);
    if (!IsCall(result, Intrinsic::kCheckedIndex)) return result;
    const int64_t index = Decided(operands[0]);
    status_.Update(absl::OutOfRangeError(
        absl::StrCat("index ", index, " is out of range for an axis of ", values[1]->integer)));
    return 0;
  }

  std::map<std::pair<const loop::BufferNode*, int64_t>, te::Expr> memory_;
  std::map<const loop::ExprNode*, te::Expr> variables_;
  std::map<const loop::ExprNode*, te::Expr> computed_;  // In the statement at hand.
  te::Exprs flat_;                                      // Keeps keys of `computed_` alive.
  int64_t steps_ = 0;
  absl::Status status_;
};

te::Tensor PlaceholderFor(const Node& tensor) {
  return te::Placeholder("x", tensor.dtype(), te::ToExprs(tensor.shape()));
}

}  // namespace

Stmt LoopsOf(const Expr& op_call, const te::Tensors& arguments, const te::Tensor& result) {
  return op_call->op().loops({.arguments = arguments,
                              .attributes = op_call->attributes(),
                              .name = result->name,
                              .dtype = result->dtype,
                              .shape = result->shape,
                              .check = 0},
                             result.buffer());
}

absl::StatusOr<te::Exprs> RunLoops(const Expr& op_call, const std::vector<te::Exprs>& elements) {
  LoopRunner runner;
  te::Tensors arguments;
  for (size_t i = 0; i < elements.size(); ++i)
    runner.Provide(arguments.emplace_back(PlaceholderFor(*op_call->operands[i])).buffer(),
                   elements[i]);
  const te::Tensor result = PlaceholderFor(*op_call);
  if (op_call->op().updates_in_place) runner.Provide(result.buffer(), elements[0]);
  const Stmt loops = RewriteExprs(LoopsOf(op_call, arguments, result), loop::ExpandMath);
  runner.Run(loops);
  TENON_RETURN_IF_ERROR(runner.status());
  te::Exprs values(ElementCount(op_call->shape()));
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = runner.ElementOf(result.buffer(), i);
  return values;
}

}  // namespace tenon::graph
