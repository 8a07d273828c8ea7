// quantize((sums * s + b) / step)  becomes  quantize(sums * (s / step) + b / step).
//
// The new divisions are all of constants, so they end up in `prepare`. Where integers are only
// moved between a dequantisation and a quantisation with the same step, both go.

#include <optional>
#include <unordered_set>
#include <utility>

#include "base/status.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/op.h"
#include "compiler/graph/walk.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/moves.h"
#include "compiler/ops/quantization.h"
#include "compiler/passes/passes.h"

namespace tenon::passes {
namespace {

using graph::Expr;
using graph::Role;
using ops::Built;

// Far enough from the ends of float32 that no quotient overflows where the sum's would not.
constexpr double kLeastStep = 0x1p-40;
constexpr double kGreatestStep = 0x1p40;

bool IsSums(Expr tensor) {
  while (tensor->Calls(Role::kConvert) || tensor->Calls("subtract") || tensor->Calls(Role::kView))
    tensor = Expr(tensor->operands[0]);
  return tensor->Is<graph::OpCall>() && tensor->op().is_contraction();
}

bool IsIntegers(const Expr& tensor) {
  return tensor->Calls(Role::kConvert) && tensor->operands[0]->dtype().is_integer();
}

// The step of a quantisation, if it is one ordinary number.
std::optional<double> StepOf(const Expr& quotient) {
  if (!quotient->Calls("divide") || quotient->dtype() != kFloat32 ||
      quotient->operands[1]->rank() > 0)
    return std::nullopt;
  const double step = graph::ScalarOf(quotient->operands[1]).value_or(0);
  return step >= kLeastStep && step <= kGreatestStep ? std::optional(step) : std::nullopt;
}

// The same as a call of quantize, without floats if it only moves or picks integers.
Built OnIntegers(const Expr& call) {
  const std::optional<double> step = StepOf(call->operands[0]);
  if (!step) return call;
  const ops::Moves moves(call->operands[0]->operands[0], [](const Expr& move) {
    return ops::IsViewOrTranspose(move) || move->Calls("nn.max_pool2d");
  });
  const Expr& x = moves.source;
  if (!x->Calls(Role::kScale) || x->operands[1]->rank() > 0 ||
      graph::ScalarOf(x->operands[1]) != step || !IsIntegers(x->operands[0]))
    return call;
  const Expr integers = ops::QuantizationCentredBy(x->operands[0]->operands[0]);
  if (integers == nullptr || integers->dtype() != call->dtype() || call->operands[1]->rank() > 0 ||
      graph::ScalarOf(integers->operands[1]) != graph::ScalarOf(call->operands[1]))
    return call;
  return moves.On(integers);
}

class StepFolder {
 public:
  explicit StepFolder(const Expr& function) : varying_(VaryingNodes(PostOrder(function))) {}

  Built operator()(const Expr& original, graph::Exprs operands) const {
    if (original->Calls(ops::kQuantize) && Folds(original->operands[0])) {
      const Expr& quotient = operands[0];
      TENON_ASSIGN_OR_RETURN(operands[0], Divided(original->operands[0]->operands[0],
                                                  quotient->operands[0], quotient->operands[1]));
    }
    TENON_ASSIGN_OR_RETURN(Expr call, WithOperands(original, std::move(operands)));
    return call->Calls(ops::kQuantize) ? OnIntegers(call) : call;
  }

 private:
  bool Varies(const Expr& tensor) const { return varying_.contains(tensor.get()); }

  bool Folds(const Expr& quotient) const {
    if (!StepOf(quotient) || !Varies(quotient)) return false;
    const Expr& x = quotient->operands[0];
    if (x->Calls(Role::kShift)) return TakesStep(x->operands[0]) && TakesStep(x->operands[1]);
    // Integers that are only rescaled often fall on ties, which only a division finds.
    return TakesStep(x) && IsSums(x->operands[0]);
  }

  bool TakesStep(const Expr& term) const {
    return !Varies(term) || (term->Calls(Role::kScale) && !Varies(term->operands[1]) &&
                             (IsIntegers(term->operands[0]) || IsSums(term->operands[0])));
  }

  // `original` is what `term` was before this pass.
  Built Divided(const Expr& original, const Expr& term, const Expr& step) const {
    const ops::Builder build(term->origin);
    if (!Varies(original)) return build("divide", {term, step});
    const auto part = [&](int i) {
      return Divided(original->operands[i], term->operands[i], step);
    };
    return build(term->op().name,
                 {term->Calls(Role::kShift) ? part(0) : term->operands[0], part(1)});
  }

  const std::unordered_set<const graph::Node*> varying_;
};

}  // namespace

absl::StatusOr<Expr> FoldSteps(const Expr& function) {
  const StepFolder folder(function);
  return graph::Rewrite(function, [&](const Expr& original, graph::Exprs operands) {
    return folder(original, std::move(operands));
  });
}

}  // namespace tenon::passes
