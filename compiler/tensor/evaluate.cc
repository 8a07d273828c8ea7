#include "compiler/tensor/evaluate.h"

#include <map>
#include <utility>

#include "absl/log/check.h"
#include "base/status.h"
#include "compiler/loop/math.h"
#include "compiler/loop/walk.h"
#include "compiler/tensor/read_graph.h"

namespace tenon::te {
namespace {

using loop::ExprKind;
using loop::Intrinsic;

// Substitutes constants, and lets the loop IR's own folding do the arithmetic.
class Evaluator {
 public:
  using Elements = std::function<Expr(int64_t position)>;

  void Provide(const Tensor& tensor, Elements elements) {
    tensors_.emplace(tensor.buffer().get(), std::move(elements));
  }

  void Provide(const Tensor& tensor, Exprs elements) {
    Provide(tensor, [all = std::move(elements)](int64_t position) { return all.at(position); });
  }

  absl::StatusOr<Exprs> Run(const Tensor& output) {
    for (const Tensor& tensor : PostOrder({output})) {
      if (tensor != output && !tensor.is_placeholder()) Provide(tensor, ElementsOf(tensor));
      TENON_RETURN_IF_ERROR(status_);
    }
    Exprs elements = ElementsOf(output);
    TENON_RETURN_IF_ERROR(status_);
    return elements;
  }

 private:
  Exprs ElementsOf(const Tensor& tensor) {
    Exprs elements(ElementCount(StaticShape(tensor)));
    const Expr body = tensor.is_placeholder() ? Expr() : Rewrite(tensor.body(), loop::ExpandMath);
    for (int64_t i = 0; i < std::ssize(elements) && status_.ok(); ++i) {
      if (!body) {
        elements[i] = tensors_.at(tensor.buffer().get())(i);
        continue;
      }
      Bind(tensor.axes(), loop::Unflatten(i, tensor->shape));
      elements[i] = tensor.reduction() ? Reduce(*tensor.reduction(), body) : Run(body);
    }
    return elements;
  }

  // The value of what decides which element is read.
  int64_t Decided(const Expr& expr) {
    if (!loop::AsInt(expr)) status_.Update(Unsupported("an index is not known"));
    return expr->integer;
  }

  void Bind(const Exprs& variables, const Exprs& values) {
    for (size_t i = 0; i < variables.size(); ++i) variables_[variables[i].get()] = values[i];
    computed_.clear();
  }

  Expr Reduce(const Reduction& reduction, const Expr& term) {
    Expr total = reduction.combiner.identities[0];
    const int64_t count = loop::IntValue(loop::Product(reduction.extents));
    for (int64_t k = 0; k < count; ++k) {
      Bind(reduction.axes, loop::Unflatten(k, reduction.extents));
      total = reduction.combiner({total}, {Run(term)})[0];
    }
    return total;
  }

  Expr Run(const Expr& expr) {
    if (expr->kind == ExprKind::kVariable) return variables_.at(expr.get());
    if (expr->kind == ExprKind::kInt || expr->kind == ExprKind::kFloat) return expr;
    Expr& known = computed_[expr.get()];
    if (!known) known = RunNode(expr);
    return known;
  }

  Expr RunNode(const Expr& expr) {
    if (expr->kind == ExprKind::kCall && expr->intrinsic == Intrinsic::kIfThenElse) {
      const bool holds = Decided(Run(expr->operands[0])) != 0;
      return status_.ok() ? Run(expr->operands[holds ? 1 : 2]) : loop::Constant(expr->dtype, 0);
    }
    Exprs operands;
    operands.reserve(expr->operands.size());
    for (const Expr& operand : expr->operands) operands.push_back(Run(operand));
    if (expr->kind == ExprKind::kLoad) {
      const int64_t position = Decided(loop::FlatIndex(operands, expr->buffer->shape));
      return status_.ok() ? tensors_.at(expr->buffer.get())(position)
                          : loop::Constant(expr->dtype, 0);
    }
    Expr result = loop::WithOperands(expr, operands);
    if (!IsCall(result, Intrinsic::kCheckedIndex)) return result;
    Decided(operands[0]);
    status_.Update(absl::OutOfRangeError(absl::StrCat(
        "index ", operands[0]->integer, " is out of range for an axis of ", operands[1]->integer)));
    return 0;
  }

  std::map<const loop::BufferNode*, Elements> tensors_;
  std::map<const loop::ExprNode*, Expr> variables_;
  std::map<const loop::ExprNode*, Expr> computed_;  // At the current values of the variables.
  absl::Status status_;
};

}  // namespace

Expr ElementOf(const tenon::Tensor& value, int64_t index) {
  return value.dtype().is_float() ? loop::Constant(value.dtype(), value.GetDouble(index))
                                  : loop::IntConstant(value.dtype(), value.GetInt(index));
}

void SetElement(tenon::Tensor& value, int64_t index, const Expr& constant) {
  CHECK(constant->kind == ExprKind::kInt || constant->kind == ExprKind::kFloat);
  if (value.dtype().is_float()) {
    value.SetDouble(index, constant->real);
  } else {
    value.SetInt(index, constant->integer);
  }
}

absl::StatusOr<tenon::Tensor> Evaluate(const Tensor& output, const Tensors& placeholders,
                                       const std::vector<const tenon::Tensor*>& values) {
  Evaluator evaluator;
  for (size_t i = 0; i < placeholders.size(); ++i)
    evaluator.Provide(placeholders[i],
                      [&values, i](int64_t at) { return ElementOf(*values[i], at); });
  TENON_ASSIGN_OR_RETURN(const Exprs elements, evaluator.Run(output));
  tenon::Tensor result({output->dtype, StaticShape(output)});
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    if (!elements[i]->operands.empty()) return Unsupported("an element does not fold to a number");
    SetElement(result, i, elements[i]);
  }
  return result;
}

absl::StatusOr<Exprs> EvaluateSymbolically(const Tensor& output, const Tensors& placeholders,
                                           const std::vector<Exprs>& elements) {
  Evaluator evaluator;
  for (size_t i = 0; i < placeholders.size(); ++i) evaluator.Provide(placeholders[i], elements[i]);
  return evaluator.Run(output);
}

}  // namespace tenon::te
