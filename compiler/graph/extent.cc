#include "compiler/graph/extent.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/loop/fold.h"

namespace tenon::graph {
namespace {

// A larger unknown is known by identity alone, which bounds the time that a comparison takes.
constexpr int kMaxSize = 200;
// A product with more terms is not multiplied out.
constexpr size_t kMaxTerms = 32;
// Beyond this, a double no longer holds every integer, and a sum may be near overflow.
constexpr double kHuge = 0x1p52;

struct Range {
  Range Within(const Range& other) const {
    return {std::max(least, other.least), std::min(most, other.most)};
  }
  Range operator+(const Range& other) const { return {least + other.least, most + other.most}; }
  Range operator*(const Range& other) const {
    const auto [low, high] = std::minmax(
        {least * other.least, least * other.most, most * other.least, most * other.most});
    return {low, high};
  }

  double least;
  double most;
};

constexpr Range kAnyExtent = {0, loop::kMaxExtent};
constexpr Range kAnyProduct = {-loop::kMaxExtent, loop::kMaxExtent};

struct Unknown {
  enum class Kind : uint8_t {
    kSymbol,
    kQuotient,      // (dividend, divisor)
    kRemainder,     // (dividend, divisor), where the divisor is open.
    kPositivePart,  // (x): max(x, 0).
    kIsZero,        // (x)
    kBroadcast,     // (extents...), in order and distinct.
    kProduct,       // (a, b)
  };

  Kind kind;
  Extents operands;
  Range range;
  int64_t typical;
  int size = 1;
  int64_t identity = 0;  // Of a symbol or a large formula. A later one has a greater.
};

using Kind = Unknown::Kind;
using Unknowns = std::vector<std::shared_ptr<const Unknown>>;

struct Term {
  Unknowns unknowns;  // Multiplied, and in order.
  int64_t factor;
};

using Terms = std::vector<Term>;

int64_t Wrap(__int128 value) { return static_cast<int64_t>(value); }

template <typename T>
int Order(const T& a, const T& b) {
  return a < b ? -1 : (b < a ? 1 : 0);
}

// The shorter first, and then by the first elements that differ.
template <typename List, typename Compare>
int OrderLists(const List& a, const List& b, Compare compare) {
  int order = Order(a.size(), b.size());
  for (size_t i = 0; order == 0 && i < a.size(); ++i) order = compare(a[i], b[i]);
  return order;
}

Range RangeOf(const Extent& extent) { return {extent.least(), extent.most()}; }

bool IsHuge(const Extent& extent) { return extent.least() < -kHuge || extent.most() > kHuge; }

}  // namespace

struct Extent::Sum {
  Terms terms;  // From the highest degree down. No factor is 0.
  Range range;  // These two include the constant term.
  int64_t typical;
  int size;
};

// All that knows how an extent is stored.
class ExtentAlgebra {
 public:
  static int Compare(const Extent& a, const Extent& b) {
    if (a.constant_ != b.constant_ || a.sum_ == b.sum_) return Order(a.constant_, b.constant_);
    if (a.sum_ == nullptr || b.sum_ == nullptr) return a.sum_ == nullptr ? -1 : 1;
    return OrderLists(a.sum_->terms, b.sum_->terms, [](const Term& x, const Term& y) {
      const int order = Compare(x.unknowns, y.unknowns);
      return order != 0 ? order : Order(x.factor, y.factor);
    });
  }

  static Extent Make(Kind kind, Extents operands, Range range, int64_t typical) {
    static std::atomic<int64_t> count = 0;
    Unknown unknown{kind, std::move(operands), range.Within(kAnyProduct), typical};
    for (const Extent& operand : unknown.operands) unknown.size += operand.size();
    if (kind == Kind::kSymbol || unknown.size > kMaxSize) {
      unknown.identity = ++count;
      unknown.size = 1;
    }
    return FromTerms({{{std::make_shared<Unknown>(std::move(unknown))}, 1}});
  }

  // Null unless the extent is just one unknown.
  static const Unknown* AsUnknown(const Extent& extent) {
    if (!extent.is_open() || extent.constant_ != 0 || extent.sum_->terms.size() != 1)
      return nullptr;
    const Term& term = extent.sum_->terms[0];
    return term.factor == 1 && term.unknowns.size() == 1 ? term.unknowns[0].get() : nullptr;
  }

  static Extent Narrowed(Extent extent, const Range& range) {
    if (!extent.is_open()) return extent;
    Extent::Sum sum = *extent.sum_;
    sum.range = sum.range.Within(range);
    extent.sum_ = std::make_shared<Extent::Sum>(std::move(sum));
    return extent;
  }

  static Extent Add(const Extent& a, const Extent& b) {
    Terms terms = TermsOf(a);
    std::ranges::move(TermsOf(b), std::back_inserter(terms));
    return Narrowed(FromTerms(std::move(terms)), RangeOf(a) + RangeOf(b));
  }

  static Extent Multiply(const Extent& a, const Extent& b) {
    const Terms left = TermsOf(a);
    const Terms right = TermsOf(b);
    const Range range = RangeOf(a) * RangeOf(b);
    if (a.is_open() && b.is_open() &&
        (left.size() * right.size() > kMaxTerms || a.size() + b.size() > kMaxSize)) {
      const auto [first, second] = std::minmax(a, b, Extent::Before());
      return Make(Kind::kProduct, {first, second}, range,
                  Wrap(__int128{a.typical()} * b.typical()));
    }
    Terms terms;
    for (const Term& x : left) {
      for (const Term& y : right) {
        Term& term = terms.emplace_back(Unknowns(), Wrap(__int128{x.factor} * y.factor));
        std::ranges::merge(x.unknowns, y.unknowns, std::back_inserter(term.unknowns), Precedes);
      }
    }
    return Narrowed(FromTerms(std::move(terms)), range);
  }

  // By long division. Nothing if that leaves a remainder.
  static std::optional<Extent> DivideExactly(Extent dividend, const Extent& divisor) {
    const Term leader = TermsOf(divisor)[0];
    Extent quotient = 0;
    for (size_t step = 0; step < kMaxTerms && dividend != 0; ++step) {
      const Term first = TermsOf(dividend)[0];
      if (__int128{first.factor} % leader.factor != 0 ||
          !std::ranges::includes(first.unknowns, leader.unknowns, Precedes))
        return std::nullopt;
      Term part{{}, Wrap(__int128{first.factor} / leader.factor)};
      std::ranges::set_difference(first.unknowns, leader.unknowns,
                                  std::back_inserter(part.unknowns), Precedes);
      quotient = quotient + FromTerms({part});
      dividend = dividend - FromTerms({part}) * divisor;
    }
    return dividend == 0 ? std::optional(quotient) : std::nullopt;
  }

  // The divisor is above 1. What stays within the quotient has factors from 0 up to it.
  static Extent DivideByConstant(const Extent& dividend, int64_t divisor) {
    Terms whole = TermsOf(dividend);
    Terms rest = whole;
    int64_t common = divisor;
    for (size_t i = 0; i < whole.size(); ++i) {
      whole[i].factor = loop::FloorDivide(whole[i].factor, divisor);
      rest[i].factor -= whole[i].factor * divisor;
      if (!rest[i].unknowns.empty()) common = std::gcd(common, rest[i].factor);
    }
    for (Term& term : rest) term.factor /= common;
    return FromTerms(std::move(whole)) + Quotient(FromTerms(std::move(rest)), divisor / common);
  }

  // Whether its first term is negative. Of x and -x, only one stands within an unknown.
  static bool IsNegated(const Extent& extent) { return TermsOf(extent)[0].factor < 0; }

  static std::string Formula(const Extent& extent,
                             absl::FunctionRef<std::optional<std::string>(const Extent&)> name_of) {
    std::vector<std::string> terms;
    for (const Term& term : TermsOf(extent)) {
      std::vector<std::string> factors;
      if (term.factor != 1 || term.unknowns.empty()) factors.push_back(absl::StrCat(term.factor));
      for (const auto& unknown : term.unknowns) {
        const std::optional<std::string> name = name_of(FromTerms({{{unknown}, 1}}));
        factors.push_back(name ? *name : Formula(*unknown, name_of));
      }
      terms.push_back(absl::StrJoin(factors, " * "));
    }
    return terms.empty() ? "0" : absl::StrJoin(terms, " + ");
  }

 private:
  static int Compare(const Unknown& a, const Unknown& b) {
    if (a.identity != 0 || b.identity != 0 || &a == &b) return Order(a.identity, b.identity);
    if (a.kind != b.kind) return Order(a.kind, b.kind);
    return OrderLists(a.operands, b.operands,
                      [](const Extent& x, const Extent& y) { return Compare(x, y); });
  }

  static int Compare(const Unknowns& a, const Unknowns& b) {
    return OrderLists(a, b, [](const auto& x, const auto& y) { return Compare(*x, *y); });
  }

  static bool Precedes(const std::shared_ptr<const Unknown>& a,
                       const std::shared_ptr<const Unknown>& b) {
    return Compare(*a, *b) < 0;
  }

  // The constant one, unless it is 0, comes last.
  static Terms TermsOf(const Extent& extent) {
    Terms terms = extent.is_open() ? extent.sum_->terms : Terms();
    if (extent.constant_ != 0) terms.push_back({{}, extent.constant_});
    return terms;
  }

  static Extent FromTerms(Terms terms) {
    std::ranges::sort(
        terms, [](const Term& a, const Term& b) { return Compare(a.unknowns, b.unknowns) > 0; });
    Extent extent;
    Terms merged;
    for (Term& term : terms) {
      if (term.unknowns.empty()) {
        extent.constant_ = Wrap(__int128{extent.constant_} + term.factor);
      } else if (!merged.empty() && Compare(merged.back().unknowns, term.unknowns) == 0) {
        merged.back().factor = Wrap(__int128{merged.back().factor} + term.factor);
      } else {
        merged.push_back(std::move(term));
      }
    }
    std::erase_if(merged, [](const Term& term) { return term.factor == 0; });
    if (!merged.empty()) extent.sum_ = SumOf(std::move(merged), extent.constant_);
    return extent;
  }

  static std::shared_ptr<const Extent::Sum> SumOf(Terms terms, int64_t constant) {
    Extent::Sum sum{std::move(terms), RangeOf(constant), constant, 0};
    for (const Term& term : sum.terms) {
      Range range = {1, 1};
      int64_t typical = term.factor;
      for (const auto& unknown : term.unknowns) {
        range = (range * unknown->range).Within(kAnyProduct);
        typical = Wrap(__int128{typical} * unknown->typical);
        sum.size += unknown->size;
      }
      sum.range = sum.range + range * RangeOf(term.factor);
      sum.typical = Wrap(__int128{sum.typical} + typical);
    }
    return std::make_shared<Extent::Sum>(std::move(sum));
  }

  static Extent Quotient(const Extent& dividend, int64_t divisor) {
    if (divisor == 1) return dividend;
    const auto divided = [&](double value) {
      return std::floor(value / static_cast<double>(divisor));
    };
    const Range range = {divided(dividend.least()), divided(dividend.most())};
    if (range.least == range.most) return static_cast<int64_t>(range.least);
    // (x / a + y) / b is (x + a * y) / (a * b).
    for (const Term& term : TermsOf(dividend)) {
      const Extent part = FromTerms({term});
      const Unknown* inner = AsUnknown(part);
      if (inner == nullptr || inner->kind != Kind::kQuotient) continue;
      const std::optional<int64_t> first = inner->operands[1].constant();
      if (!first || *first > loop::kMaxExtent / divisor) continue;
      return (inner->operands[0] + (dividend - part) * *first) / (*first * divisor);
    }
    return Make(Kind::kQuotient, {dividend, divisor}, range,
                loop::FloorDivide(dividend.typical(), divisor));
  }

  static std::string Formula(const Unknown& unknown,
                             absl::FunctionRef<std::optional<std::string>(const Extent&)> name_of) {
    static constexpr std::string_view kFunctions[] = {"",      "div",       "mod", "max",
                                                      "equal", "broadcast", "mul"};
    std::vector<std::string> operands;
    for (const Extent& operand : unknown.operands) operands.push_back(Formula(operand, name_of));
    if (operands.size() == 1) operands.emplace_back("0");
    return absl::StrCat(kFunctions[static_cast<int>(unknown.kind)], "(",
                        absl::StrJoin(operands, ", "), ")");
  }
};

using Algebra = ExtentAlgebra;

Extent Extent::Symbol(int64_t typical) {
  return Algebra::Make(Kind::kSymbol, {}, kAnyExtent, typical);
}

std::optional<int64_t> Extent::constant() const {
  return is_open() ? std::nullopt : std::optional(constant_);
}

bool Extent::is_symbol() const {
  const Unknown* unknown = Algebra::AsUnknown(*this);
  return unknown != nullptr && unknown->kind == Kind::kSymbol;
}

int64_t Extent::typical() const { return is_open() ? sum_->typical : constant_; }

double Extent::least() const {
  return is_open() ? sum_->range.least : static_cast<double>(constant_);
}

double Extent::most() const {
  return is_open() ? sum_->range.most : static_cast<double>(constant_);
}

int Extent::size() const { return is_open() ? sum_->size : 0; }

Extent Extent::AsNatural() const {
  return least() >= 0 ? *this : Algebra::Narrowed(*this, {0, std::max(most(), 0.0)});
}

std::string Extent::Formula(
    absl::FunctionRef<std::optional<std::string>(const Extent&)> name_of) const {
  return Algebra::Formula(*this, name_of);
}

int Extent::Compare(const Extent& other) const { return Algebra::Compare(*this, other); }

Extent operator+(const Extent& a, const Extent& b) {
  if (!a.is_open() && !b.is_open()) return Wrap(__int128{a.typical()} + b.typical());
  return Algebra::Add(a, b);
}

Extent operator-(const Extent& a, const Extent& b) { return a + b * -1; }

Extent operator*(const Extent& a, const Extent& b) {
  if (!a.is_open() && !b.is_open()) return Wrap(__int128{a.typical()} * b.typical());
  return Algebra::Multiply(a, b);
}

Extent operator/(const Extent& a, const Extent& b) {
  if (b == 0 || b == 1 || b == -1) return a * b;
  if (const std::optional<int64_t> divisor = b.constant()) {
    if (*divisor < 0) return (0 - a) / -std::max(*divisor, -INT64_MAX);
    if (!a.is_open()) return loop::FloorDivide(a.typical(), *divisor);
    const Range range = {std::floor(a.least() / b.least()), std::floor(a.most() / b.least())};
    return Algebra::Narrowed(Algebra::DivideByConstant(a, *divisor), range);
  }
  const double size = std::max(-a.least(), a.most());
  const Range range = {a.least() >= 0 && b.least() >= 0 ? 0 : -size, size};
  if (const std::optional<Extent> exact = Algebra::DivideExactly(a, b))
    return Algebra::Narrowed(*exact, range);
  return Algebra::Make(Kind::kQuotient, {a, b}, range,
                       (Extent(a.typical()) / b.typical()).typical());
}

Extent operator%(const Extent& a, const Extent& b) {
  if (b == 0) return 0;
  const Range range = {std::min(b.least() + 1, 0.0), std::max(b.most() - 1, 0.0)};
  if (!b.is_open()) return Algebra::Narrowed(a - a / b * b, range);
  if (Algebra::DivideExactly(a, b)) return 0;
  return Algebra::Make(Kind::kRemainder, {a, b}, range,
                       (Extent(a.typical()) % b.typical()).typical());
}

Extent Max(const Extent& a, const Extent& b) {
  if (!a.is_open() && !b.is_open()) return std::max(a.typical(), b.typical());
  if (a.least() >= b.most()) return a;
  if (b.least() >= a.most()) return b;
  const Extent gap = a - b;
  if (gap.least() >= 0) return a;
  if (gap.most() <= 0) return b;
  if (Algebra::IsNegated(gap)) return Max(b, a);
  const Extent part = Algebra::Make(Kind::kPositivePart, {gap}, {0, gap.most()},
                                    std::max<int64_t>(gap.typical(), 0));
  return Algebra::Narrowed(b + part,
                           {std::max(a.least(), b.least()), std::max(a.most(), b.most())});
}

Extent Min(const Extent& a, const Extent& b) {
  const Extent greater = Max(a, b);
  if (greater == a) return b;
  if (greater == b) return a;
  return Algebra::Narrowed(a + b - greater,
                           {std::min(a.least(), b.least()), std::min(a.most(), b.most())});
}

Extent IsEqual(const Extent& a, const Extent& b) {
  if (!a.is_open() && !b.is_open()) return a == b;
  if (a.least() > b.most() || b.least() > a.most()) return 0;
  const Extent gap = a - b;
  if (!gap.is_open() || gap.least() > 0 || gap.most() < 0) return gap == 0;
  return Algebra::Make(Kind::kIsZero, {Algebra::IsNegated(gap) ? b - a : gap}, {0, 1},
                       gap.typical() == 0 ? 1 : 0);
}

Extent IsLess(const Extent& a, const Extent& b) {
  if (!a.is_open() && !b.is_open()) return a.typical() < b.typical();
  if (IsHuge(a) || IsHuge(b)) {
    if (a.most() < b.least()) return 1;
    if (a.least() >= b.most()) return 0;
  }
  return Algebra::Narrowed(1 - IsEqual(Max(b - a, 0), 0), {0, 1});
}

Extent Select(const Extent& condition, const Extent& a, const Extent& b) {
  if (!condition.is_open()) return condition == 0 ? b : a;
  return Algebra::Narrowed(b + condition * (a - b),
                           {std::min(a.least(), b.least()), std::max(a.most(), b.most())});
}

Extent Broadcast(const Extent& a, const Extent& b) {
  if (a == 1 || (!b.is_open() && b != 1)) return b;
  if (b == 1 || !a.is_open() || a == b) return a;
  Extents all;
  for (const Extent& side : {a, b}) {
    const Unknown* unknown = Algebra::AsUnknown(side);
    const bool is_broadcast = unknown != nullptr && unknown->kind == Kind::kBroadcast;
    std::ranges::copy(is_broadcast ? unknown->operands : Extents{side}, std::back_inserter(all));
  }
  std::ranges::sort(all, Extent::Before());
  all.erase(std::ranges::unique(all).begin(), all.end());
  return Algebra::Make(Kind::kBroadcast, std::move(all), kAnyExtent,
                       std::max(a.typical(), b.typical()));
}

bool SurelyDiffer(const Extents& a, const Extents& b) {
  return !std::ranges::equal(a, b,
                             [](const Extent& x, const Extent& y) { return !SurelyDiffer(x, y); });
}

Extent Product(std::span<const Extent> factors) {
  return std::accumulate(factors.begin(), factors.end(), Extent(1), std::multiplies());
}

Extents ToExtents(const Shape& shape) {
  Extents extents;
  extents.reserve(shape.size());
  for (const int64_t extent : shape)
    extents.push_back(extent == kOpenExtent ? Extent::Symbol() : extent);
  return extents;
}

Shape ToShape(const Extents& extents) {
  Shape shape;
  shape.reserve(extents.size());
  for (const Extent& extent : extents) shape.push_back(extent.constant().value_or(kOpenExtent));
  return shape;
}

}  // namespace tenon::graph
