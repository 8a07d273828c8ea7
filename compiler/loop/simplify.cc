#include "compiler/loop/simplify.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "compiler/loop/fold.h"
#include "compiler/loop/walk.h"

namespace tenon::loop {
namespace {

// Ranges and factors stay within this, which leaves room for any sum of a few.
constexpr int64_t kMaxMagnitude = int64_t{1} << 56;

// Arithmetic on data can be a deep DAG. Following it term by term would walk every path.
constexpr int kMaxSteps = 256;

bool IsSmall(__int128 value) { return value >= -kMaxMagnitude && value <= kMaxMagnitude; }

int64_t WrappingMulAdd(int64_t a, int64_t b, int64_t c) {
  return static_cast<int64_t>(static_cast<__int128>(a) * b + c);
}

// The divisor of a floordiv or a floormod, if it is a positive constant.
std::optional<int64_t> ConstantDivisor(const Expr& expr) {
  if (!IsBinary(expr, BinaryOp::kFloorDiv) && !IsBinary(expr, BinaryOp::kFloorMod)) return {};
  const std::optional<int64_t> divisor = AsInt(expr->operands[1]);
  return divisor > 0 && divisor <= kMaxMagnitude ? divisor : std::nullopt;
}

constexpr Interval kAnyExtent = {0, kMaxExtent};

bool HasExtent(const Expr& expr) { return Any(expr, IsExtentVariable) && !Loads(expr); }

// Whether it multiplies or divides by an open extent.
bool IsOnExtents(const Expr& expr) {
  if (IsBinary(expr, BinaryOp::kMul)) return HasExtent(expr);
  return (IsBinary(expr, BinaryOp::kFloorDiv) || IsBinary(expr, BinaryOp::kFloorMod)) &&
         HasExtent(expr->operands[1]);
}

void AddTerms(LinearForm& form, const Expr& index, int64_t factor, int& steps) {
  if (const auto constant = AsInt(index)) {
    form.constant = WrappingMulAdd(*constant, factor, form.constant);
    return;
  }
  if (index->kind == ExprKind::kBinary && ++steps < kMaxSteps) {
    const Expr& a = index->operands[0];
    const Expr& b = index->operands[1];
    if (index->op == BinaryOp::kAdd || index->op == BinaryOp::kSub) {
      AddTerms(form, a, factor, steps);
      AddTerms(form, b, WrappingMulAdd(factor, index->op == BinaryOp::kAdd ? 1 : -1, 0), steps);
      return;
    }
    if (index->op == BinaryOp::kMul && (AsInt(a) || AsInt(b))) {
      const auto& [scaled, scale] = AsInt(b) ? std::pair(a, b) : std::pair(b, a);
      AddTerms(form, scaled, WrappingMulAdd(factor, scale->integer, 0), steps);
      return;
    }
  }
  for (LinearForm::Term& term : form.terms) {
    if (Equal(term.expr, index)) {
      term.factor = WrappingMulAdd(factor, 1, term.factor);
      return;
    }
  }
  form.terms.push_back({index, factor});
}

// `form` as `divisor * quotient + rest`, where no factor of `rest` is a multiple of `divisor`.
struct Partition {
  LinearForm quotient;
  LinearForm rest;
};

Partition PartitionBy(const LinearForm& form, int64_t divisor) {
  Partition parts;
  for (const auto& [expr, factor] : form.terms) {
    if (factor % divisor == 0) {
      parts.quotient.terms.push_back({expr, factor / divisor});
    } else {
      parts.rest.terms.push_back({expr, factor});
    }
  }
  parts.quotient.constant = FloorDivide(form.constant, divisor);
  parts.rest.constant = form.constant - parts.quotient.constant * divisor;
  return parts;
}

// (a + floordiv(x, n)) * n + floormod(x, n) is a * n + x, for an open extent n. Where that is 0, no
// element is ever looked for. Nothing if `sum` has no such partner for this term.
std::optional<LinearForm> Rejoined(const LinearForm& sum, const Expr& remainder, int64_t factor) {
  if (!IsBinary(remainder, BinaryOp::kFloorMod) || !IsExtentVariable(remainder->operands[1]))
    return std::nullopt;
  const Expr& extent = remainder->operands[1];
  const Expr quotient = FloorDiv(remainder->operands[0], extent);
  for (const auto& [product, own_factor] : sum.terms) {
    if (own_factor != factor || !IsBinary(product, BinaryOp::kMul) ||
        !product->operands[1].Is(extent))
      continue;
    LinearForm rest = LinearForm::Of(product->operands[0]);
    const size_t count = rest.terms.size();
    rest.Add(quotient, -1);
    if (rest.terms.size() >= count) continue;
    LinearForm whole = sum;
    whole.Add(Simplifier().ToExpr(rest) * extent + remainder->operands[0] - product - remainder,
              factor);
    return whole;
  }
  return std::nullopt;
}

}  // namespace

LinearForm LinearForm::Of(const Expr& index) {
  LinearForm form;
  form.Add(index, 1);
  return form;
}

void LinearForm::Add(const Expr& index, int64_t factor) {
  int steps = 0;
  AddTerms(*this, index, factor, steps);
  std::erase_if(terms, [](const Term& term) { return term.factor == 0; });
}

std::optional<int64_t> Difference(const Expr& a, const Expr& b) {
  const LinearForm form = LinearForm::Of(a - b);
  return form.terms.empty() ? std::optional(form.constant) : std::nullopt;
}

bool IsMultiple(const Expr& index, int64_t unit) {
  const auto [multiples, rest] = PartitionBy(LinearForm::Of(index), unit);
  return rest.terms.empty() && rest.constant == 0;
}

void Simplifier::Assume(const Expr& term, std::optional<Interval> range) {
  facts_.push_back({term, range});
}

std::optional<Interval> Simplifier::RangeOf(const Expr& index) const {
  if (index->dtype != kIndex) return {};
  return RangeOf(LinearForm::Of(index));
}

std::optional<Interval> Simplifier::RangeOf(const LinearForm& form) const {
  int steps = 0;
  return RangeOf(form, steps);
}

std::optional<Interval> Simplifier::RangeOf(const LinearForm& form, int& steps) const {
  __int128 min = form.constant;
  __int128 max = form.constant;
  for (const auto& [expr, factor] : form.terms) {
    const std::optional<Interval> range = RangeOfTerm(expr, steps);
    if (!range || !IsSmall(factor)) return {};
    min += __int128{factor} * (factor > 0 ? range->min : range->max);
    max += __int128{factor} * (factor > 0 ? range->max : range->min);
  }
  if (!IsSmall(min) || !IsSmall(max) || !IsSmall(form.constant)) return {};
  return Interval{static_cast<int64_t>(min), static_cast<int64_t>(max)};
}

std::optional<Interval> Simplifier::RangeOfTerm(const Expr& term, int& steps) const {
  if (++steps > kMaxSteps) return {};
  const auto range_of_operand = [&](int i) {
    return RangeOf(LinearForm::Of(term->operands[i]), steps);
  };
  for (const Fact& fact : std::views::reverse(facts_)) {
    if (!Equal(fact.term, term)) continue;
    return fact.range || !IsExtentVariable(term) ? fact.range : kAnyExtent;
  }
  if (IsExtentVariable(term)) return kAnyExtent;
  // These count or find elements of a tensor, and so are no greater than its size.
  if (IsOnExtents(term)) {
    const std::optional<Interval> a = range_of_operand(0);
    const std::optional<Interval> b = a ? range_of_operand(1) : std::nullopt;
    if (!a || !b || a->min < 0 || b->min < 0) return {};
    return term->op == BinaryOp::kMul ? kAnyExtent : Interval{0, std::min(a->max, kMaxExtent)};
  }
  if (IsCall(term, Intrinsic::kCheckedIndex)) {
    if (const auto extent = AsInt(term->operands[1])) return Interval{0, *extent - 1};
  }
  if (const auto divisor = ConstantDivisor(term)) {
    if (term->op == BinaryOp::kFloorMod) return Interval{0, *divisor - 1};
    if (const auto dividend = range_of_operand(0)) {
      return Interval{FloorDivide(dividend->min, *divisor), FloorDivide(dividend->max, *divisor)};
    }
  }
  if (IsBinary(term, BinaryOp::kMin) || IsBinary(term, BinaryOp::kMax)) {
    const std::optional<Interval> a = range_of_operand(0);
    const Expr& inner = term->operands[0];
    const bool clamps = term->op == BinaryOp::kMax && IsBinary(inner, BinaryOp::kMin);
    const std::optional<Interval> b = a || clamps ? range_of_operand(1) : std::nullopt;
    if (!a && b) {
      const std::optional<Interval> top = RangeOf(LinearForm::Of(inner->operands[1]), steps);
      if (top) return Interval{b->min, std::max(top->max, b->max)};
    }
    if (!a || !b) return {};
    return term->op == BinaryOp::kMin
               ? Interval{std::min(a->min, b->min), std::min(a->max, b->max)}
               : Interval{std::max(a->min, b->min), std::max(a->max, b->max)};
  }
  return {};
}

// How many loops deep the innermost variable of `term` is bound.
int64_t Simplifier::Depth(const Expr& term) const {
  int64_t depth = 0;
  ForEach(term, [&](const Expr& node) {
    if (node->kind != ExprKind::kVariable) return;
    const auto binding =
        std::ranges::find_if(facts_, [&](const Fact& fact) { return fact.term.Is(node); });
    depth = std::max<int64_t>(depth, binding - facts_.begin());
  });
  return depth;
}

Expr Simplifier::ToExpr(LinearForm form) const {
  std::vector<std::pair<int64_t, size_t>> order;
  order.reserve(form.terms.size());
  for (size_t i = 0; i < form.terms.size(); ++i) order.emplace_back(Depth(form.terms[i].expr), i);
  std::ranges::sort(order);
  Expr sum = 0;
  for (const auto& [depth, i] : order) sum = sum + form.terms[i].expr * form.terms[i].factor;
  return sum + form.constant;
}

Expr Simplifier::SimplifySum(LinearForm sum) const {
  // k * floormod(x, c) is k * x - k * c * floordiv(x, c). Use that where the quotient cancels.
  for (size_t i = 0; i < sum.terms.size(); ++i) {
    const auto [remainder, factor] = sum.terms[i];
    if (const std::optional<LinearForm> whole = Rejoined(sum, remainder, factor))
      return SimplifySum(*whole);
    const std::optional<int64_t> divisor = ConstantDivisor(remainder);
    if (!divisor || remainder->op != BinaryOp::kFloorMod) continue;
    const Expr& dividend = remainder->operands[0];
    const Expr quotient = SimplifyDivision(BinaryOp::kFloorDiv, dividend, *divisor);
    const int64_t quotient_factor = WrappingMulAdd(factor, *divisor, 0);
    if (std::ranges::any_of(sum.terms, [&](const LinearForm::Term& term) {
          return term.factor == quotient_factor && Equal(term.expr, quotient);
        })) {
      sum.Add(dividend - remainder - quotient * *divisor, factor);
      return SimplifySum(std::move(sum));
    }
  }
  return ToExpr(std::move(sum));
}

Expr Simplifier::SimplifyDivision(BinaryOp op, const Expr& dividend, int64_t divisor) const {
  const bool wants_quotient = op == BinaryOp::kFloorDiv;
  const LinearForm form = LinearForm::Of(dividend);
  if (divisor == 1 || !RangeOf(form)) return Binary(op, dividend, divisor);
  const auto [multiples, rest] = PartitionBy(form, divisor);
  const auto whole = [&](const Expr& of_rest) {
    LinearForm result = wants_quotient ? multiples : LinearForm();
    result.Add(of_rest, 1);
    return ToExpr(std::move(result));
  };

  const std::optional<Interval> range = RangeOf(rest);
  if (!range) return Binary(op, dividend, divisor);
  const int64_t least = FloorDivide(range->min, divisor);
  if (least == FloorDivide(range->max, divisor)) {
    return whole(wants_quotient ? Expr(least) : ToExpr(rest) - least * divisor);
  }

  // With 0 <= low < unit, (unit * high + low) / (unit * n) is high / n.
  for (const LinearForm::Term& term : rest.terms) {
    const int64_t unit = std::gcd(term.factor, divisor);
    if (unit == 1) continue;
    const auto [high, low] = PartitionBy(rest, unit);
    const std::optional<Interval> low_range = RangeOf(low);
    if (!low_range || low_range->min < 0 || low_range->max >= unit) continue;
    const Expr reduced = SimplifyDivision(op, ToExpr(high), divisor / unit);
    return whole(wants_quotient ? reduced : reduced * unit + ToExpr(low));
  }

  const Expr inner = ToExpr(rest);
  if (const auto first = ConstantDivisor(inner); first && inner->op == op) {
    if (wants_quotient && IsSmall(__int128{*first} * divisor)) {
      return whole(SimplifyDivision(op, inner->operands[0], *first * divisor));
    }
    if (!wants_quotient && *first % divisor == 0) {
      return SimplifyDivision(op, inner->operands[0], divisor);
    }
  }
  return whole(Binary(op, inner, divisor));
}

Expr Simplifier::SimplifyComparison(const Expr& expr) const {
  const Expr& a = expr->operands[0];
  const Expr& b = expr->operands[1];
  const std::optional<Interval> gap = RangeOf(a) && RangeOf(b) ? RangeOf(a - b) : std::nullopt;
  if (!gap) return expr;
  const auto decide = [&](bool surely, const Expr& then, bool surely_not, const Expr& otherwise) {
    if (surely) return then;
    return surely_not ? otherwise : expr;
  };
  const bool equal = *gap == Interval{0, 0};
  const bool unequal = gap->min > 0 || gap->max < 0;
  switch (expr->op) {
    case BinaryOp::kMin:
      return decide(gap->max <= 0, a, gap->min >= 0, b);
    case BinaryOp::kMax:
      return decide(gap->max <= 0, b, gap->min >= 0, a);
    case BinaryOp::kEq:
      return decide(equal, Bool(true), unequal, Bool(false));
    case BinaryOp::kNe:
      return decide(unequal, Bool(true), equal, Bool(false));
    case BinaryOp::kLt:
      return decide(gap->max < 0, Bool(true), gap->min >= 0, Bool(false));
    case BinaryOp::kLe:
      return decide(gap->max <= 0, Bool(true), gap->min > 0, Bool(false));
    default:
      return expr;
  }
}

Expr Simplifier::SimplifyNode(const Expr& expr) const {
  if (expr->kind == ExprKind::kVariable) {
    const std::optional<Interval> range = RangeOf(expr);
    return range && range->min == range->max ? Expr(range->min) : expr;
  }
  if (expr->kind != ExprKind::kBinary || expr->operands[0]->dtype != kIndex) return expr;
  if (expr->op == BinaryOp::kAdd || expr->op == BinaryOp::kSub || expr->op == BinaryOp::kMul) {
    return SimplifySum(LinearForm::Of(expr));
  }
  if (const auto divisor = ConstantDivisor(expr)) {
    return SimplifyDivision(expr->op, expr->operands[0], *divisor);
  }
  return SimplifyComparison(expr);
}

Expr Simplifier::Simplify(const Expr& expr) const {
  return Rewrite(expr, [this](const Expr& node) { return SimplifyNode(node); });
}

Simplifier Simplifier::Within(const Stmt& statement) const {
  return Within(*statement, statement->operands);
}

Simplifier Simplifier::Within(const StmtNode& statement, const Exprs& operands) const {
  Simplifier inside = *this;
  if (statement.kind == StmtKind::kFor) {
    std::optional<Interval> extent = RangeOf(operands[0]);
    if (HasExtent(operands[0]) && (!extent || extent->max > kMaxExtent)) extent = kAnyExtent;
    inside.Assume(statement.variable,
                  extent ? std::optional(Interval{0, extent->max - 1}) : std::nullopt);
  } else if (statement.kind == StmtKind::kLet) {
    inside.Assume(statement.variable, RangeOf(operands[0]));
  } else if (statement.kind == StmtKind::kIf && IsBinary(operands[0], BinaryOp::kLt)) {
    const Expr& term = operands[0]->operands[0];
    const std::optional<Interval> range = RangeOf(term);
    const std::optional<int64_t> limit = AsInt(operands[0]->operands[1]);
    // What holds of memory at the test may not hold after a store in the branch.
    if (range && limit > range->min && !Loads(term)) {
      inside.Assume(term, Interval{range->min, std::min(range->max, *limit - 1)});
    }
  }
  return inside;
}

Stmt Simplifier::Simplify(const Stmt& statement) const {
  Exprs operands;
  operands.reserve(statement->operands.size());
  for (const Expr& operand : statement->operands) operands.push_back(Simplify(operand));

  const Simplifier inside = Within(*statement, operands);
  if (statement->kind == StmtKind::kFor) {
    const std::optional<Interval> extent = RangeOf(operands[0]);
    if (extent && extent->max <= 0) return Seq({});
    if (AsInt(operands[0]) == 1) return inside.Simplify(statement->children[0]);
  } else if (statement->kind == StmtKind::kLet &&
             inside.Simplify(statement->variable)->kind == ExprKind::kInt) {
    return inside.Simplify(statement->children[0]);
  }

  Stmts children;
  children.reserve(statement->children.size());
  for (const Stmt& child : statement->children) {
    children.push_back((children.empty() ? inside : *this).Simplify(child));
  }
  return WithParts(statement, std::move(operands), std::move(children));
}

}  // namespace tenon::loop
